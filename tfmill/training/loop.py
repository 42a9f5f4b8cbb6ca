"""The training loop. Order and augmentation are functions of the seed and the step, so a resumed run repeats."""

import bisect
import collections
import itertools
import math
import os
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from tfmill.base import TfmillError, events, number_format, threads
from tfmill.models.gradient_descent import Objective
from tfmill.training.checkpoints import Checkpoints, Progress
from tfmill.training.forecast import Forecaster
from tfmill.training.hard_example_sampling import HardExampleSampler
from tfmill.training.stepper import Losses, Stepper

History = list[dict[str, float]]  # the figures of each finished epoch
_CHECKPOINT_SECONDS = 30  # within an epoch; each epoch's end is saved too
_MOST_READERS = 8  # threads
_RUN_AHEAD = 8  # steps that an accelerator may have queued while their losses are unread


class Diverged(TfmillError):
    """The loss or the weights became NaN or infinite."""


class _QueuedStep(NamedTuple):
    step: int
    rows: np.ndarray
    losses: Losses


class _Pace(NamedTuple):
    """Taken after the first step, which is slow since it traces."""

    step: int
    seconds_left: float


@dataclass(kw_only=True)
class Loop:
    """Runs the epochs, with checkpoints, callbacks and the time limit.

    Attributes:
        epoch_lengths: In steps.
        learning_rates: By step; None if the optimizer follows a schedule of its own.
        validate: Scores the watched examples after each epoch.
        forecaster: Shows an early score; None where the model is not going to be saved.
        should_prune: Whether a search's trial is to stop after these epochs.
        step: How many have been taken, or skipped for lack of time.
        losses: Of the steps of the current epoch.
        rate_factor: By which callbacks have multiplied the scheduled learning rate.
    """

    objective: Objective
    network: keras.Model
    stepper: Stepper
    batch_size: int
    epoch_lengths: list[int]
    learning_rates: Callable[[int], float] | None
    validate: Callable[[], dict[str, float]]
    validation_examples: int
    callbacks: keras.callbacks.CallbackList
    checkpoints: Checkpoints
    is_chief: bool
    summaries: tf.summary.SummaryWriter
    seconds_left: Callable[[], float]
    should_prune: Callable[[History], bool]
    sampler: HardExampleSampler | None
    forecaster: Forecaster | None = None
    step: int = 0
    skipped_steps: int = 0
    history: History = field(default_factory=list)
    losses: list[float] = field(default_factory=list)
    rate_factor: float = 1.0
    _last_rate: float | None = None
    _last_saved: float = 0.0
    _pace: _Pace | None = None
    _last_seconds_left: float = math.inf  # workers must ask for it equally often, so it is kept
    _queued: collections.deque[_QueuedStep] = field(default_factory=collections.deque)

    def resume(self) -> bool:
        """Goes back to the latest checkpoint, and says whether there was one."""
        saved = self.checkpoints.restore()
        if not saved:
            return False
        self.step = saved.step
        self.history = saved.history
        self.losses = saved.losses
        self.rate_factor = saved.factor
        if self.learning_rates:  # so that a change which a callback made after the last step is noticed
            self._last_rate = float(np.float32(self.learning_rates(self.step - 1) * self.rate_factor))
        return True

    def run(self) -> None:
        boundaries = [0, *itertools.accumulate(self.epoch_lengths)]
        total_steps = boundaries[-1]
        self.network.stop_training = False
        self._last_saved = time.monotonic()
        self.callbacks.on_train_begin()
        self.checkpoints.restore_callbacks(self.step, self.callbacks.callbacks)  # after they have reset themselves
        with events.listener().progress("Training", total_steps, self.step) as advance:
            while self.step < total_steps and not (self.history and self.should_prune(self.history)):
                epoch = bisect.bisect(boundaries, self.step) - 1
                self._run_epoch(epoch, range(boundaries[epoch], boundaries[epoch + 1]), advance)
                if self.network.stop_training:
                    break
        self.callbacks.on_train_end()

    def _run_epoch(self, epoch: int, steps: range, advance: Callable[[int], object]) -> None:
        started = time.monotonic()
        self.callbacks.on_epoch_begin(epoch)
        self.objective.begin_epoch(epoch)
        for rows, batch in self._batches(epoch, steps):
            if self.forecaster:
                self.forecaster.before_step(self.step, epoch, self._last_seconds_left)
            self._take_step(rows, batch, self.step - steps.start)
            advance(1 + self._skip_to_fit_the_time())
            if self.step >= steps.stop:
                break
            if time.monotonic() - self._last_saved > _CHECKPOINT_SECONDS:
                self._save()
        self._end_epoch(epoch, started)

    def _skip_to_fit_the_time(self) -> int:
        """Skips the steps that the time does not allow, so that the schedule ends with it. Returns their number."""
        seconds_left = self.seconds_left()
        if math.isinf(seconds_left):
            return 0
        self._last_seconds_left = seconds_left
        self._pace = self._pace or _Pace(self.step, seconds_left)
        due_step = total_steps = sum(self.epoch_lengths)
        if seconds_left > 0:
            due_step -= math.ceil((total_steps - self._pace.step) * seconds_left / self._pace.seconds_left)
        skipped = max(0, due_step - self.step)
        self.step += skipped
        self.skipped_steps += skipped
        return skipped

    def _batches(self, epoch: int, steps: range) -> Iterator[tuple[np.ndarray, Any]]:
        """The rest of the epoch, in order, read by several threads while the steps before it train."""
        seed = self.objective.data.settings.seed
        sampler = self.sampler if self.sampler and epoch >= self.sampler.from_epoch else self.objective
        order = sampler.order(np.random.default_rng([seed, 0, epoch]), len(steps), self.batch_size)

        def read(step: int) -> tuple[np.ndarray, Any]:
            random = np.random.default_rng([seed, 1, step])
            noise = random.random((self.batch_size, self.objective.RANDOM_NUMBERS), np.float32)
            rows = order[step - steps.start]
            return rows, self.stepper.distribute(rows, noise, epoch)

        readers = min(_MOST_READERS, len(os.sched_getaffinity(0)))
        with ThreadPoolExecutor(readers) as pool:
            yield from threads.bounded_map(pool, read, range(self.step, steps.stop), readers + 1)

    def _take_step(self, rows: np.ndarray, batch: Any, step_in_epoch: int) -> None:
        self.callbacks.on_train_batch_begin(step_in_epoch)
        if self.learning_rates:
            self._set_learning_rate(self.learning_rates(self.step))
        self._queued.append(_QueuedStep(self.step + 1, rows, self.stepper(batch)))
        self.step += 1
        if any(map(_watches_steps, self.callbacks.callbacks)):
            self._read_losses()
            self.callbacks.on_train_batch_end(step_in_epoch, {"loss": self.losses[-1]})
        self._read_losses(leave=_RUN_AHEAD)

    def _read_losses(self, leave: int = 0) -> None:
        """Reading one waits for its step to end."""
        while len(self._queued) > leave:
            step, rows, losses = self._queued.popleft()
            loss = float(losses.mean)
            if not math.isfinite(loss):
                advice = "Try a lower train.learning_rate, or train.precision=float32."
                raise Diverged(f"The loss became {loss} at step {step}, so nothing was pushed. {advice}")
            self.losses.append(loss)
            if self.sampler:
                self.sampler.note(rows, np.asarray(losses.per_example))

    def _set_learning_rate(self, scheduled: float) -> None:
        optimizer = self.network.optimizer
        if self._last_rate and self.callbacks.callbacks:
            self.rate_factor *= float(optimizer.learning_rate) / self._last_rate
        self._last_rate = float(np.float32(scheduled * self.rate_factor))
        optimizer.learning_rate.assign(self._last_rate)

    def _end_epoch(self, epoch: int, started: float) -> None:
        self._read_losses()
        if self.sampler:
            self.sampler.end_epoch()
        self.stepper.average_statistics()
        logs = {"loss": float(np.mean(self.losses))}
        logs |= {f"val_{name}": value for name, value in self.validate().items()}
        self.callbacks.on_epoch_end(epoch, dict(logs))
        seconds = time.monotonic() - started
        self.history.append(
            {"epoch": epoch + 1, **logs, "val_examples": self.validation_examples, "seconds": round(seconds, 2)}
        )
        self.losses = []
        with self.summaries.as_default(step=epoch + 1):
            for name, value in logs.items():
                tf.summary.scalar(name, value)
        self.summaries.flush()
        if not self.network.stop_training:
            self._save()
        self._show_epoch(epoch, logs, seconds)

    def _show_epoch(self, epoch: int, logs: dict[str, float], seconds: float) -> None:
        cells = {"epoch": f"{epoch + 1}/{len(self.epoch_lengths)}"}
        for name, value in logs.items():
            cells[name] = (
                f"{value:.4f}" if name.endswith("loss") else number_format.fraction(value, self.validation_examples)
            )
        events.listener().row(cells | {"val_examples": f"{self.validation_examples:,}", "seconds": f"{seconds:.1f}"})

    def _save(self) -> None:
        self._read_losses()
        if self.is_chief:
            progress = Progress(step=self.step, history=self.history, losses=self.losses, factor=self.rate_factor)
            self.checkpoints.save(progress, self.callbacks.callbacks)
        self._last_saved = time.monotonic()


def _watches_steps(callback: keras.callbacks.Callback) -> bool:
    """Whether it overrides a hook that needs each step's loss, for which the loop must wait."""
    hooks = (callback.on_train_batch_end, callback.on_batch_end)
    return any(getattr(hook, "__module__", None) != keras.callbacks.Callback.on_batch_end.__module__ for hook in hooks)
