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
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfmill.base import TfmillError, events, figures, threads
from tfmill.tasks.learner import Learner
from tfmill.training.checkpoints import Checkpoints, Progress
from tfmill.training.hard_example_sampling import HardExampleSampler
from tfmill.training.stepper import Losses, Stepper

_CHECKPOINT_SECONDS = 30  # within an epoch; each epoch's end is saved too
_READERS = 8  # threads, at most
_RUN_AHEAD = 8  # steps that an accelerator may have queued while their losses are unread


class Diverged(TfmillError):
    pass


@dataclass
class Loop:
    learner: Learner[Any]
    network: keras.Model
    stepper: Stepper
    batch_size: int
    rates: Callable[[int], float] | None
    validate: Callable[[], dict[str, float]]
    validation_examples: int
    callbacks: keras.callbacks.CallbackList
    checkpoints: Checkpoints
    is_chief: bool
    summaries: tf.summary.SummaryWriter
    seconds_left: Callable[[], float] = lambda: math.inf
    is_hopeless: Callable[[list[dict[str, float]]], bool] = lambda history: False
    focus: HardExampleSampler | None = None
    step: int = 0
    history: list[dict[str, float]] = field(default_factory=list)
    losses: list[float] = field(default_factory=list)
    factor: float = 1.0
    _rate: float | None = None
    _saved: float = 0.0
    _pace: tuple[int, float] | None = None  # the step after the first, which traces, and the seconds left then
    _unread: collections.deque[tuple[int, np.ndarray, Losses]] = field(default_factory=collections.deque)  # step, rows
    skipped: int = 0

    def resume(self) -> bool:
        if saved := self.checkpoints.restore():
            self.step, self.history, self.losses, self.factor = saved.step, saved.history, saved.losses, saved.factor
            # The rate of the last step, so that a change which a callback made after it is noticed.
            self._rate = float(np.float32(self.rates(self.step - 1) * self.factor)) if self.rates else None
        return bool(saved)

    def run(self) -> None:
        starts = [0, *itertools.accumulate(self.learner.epoch_lengths(self.batch_size))]  # and the end of the last
        self.network.stop_training, self._saved = False, time.monotonic()
        self.callbacks.on_train_begin()
        self.checkpoints.restore_callbacks(self.step, self.callbacks.callbacks)  # after they have reset themselves
        with events.listener().progress("Training", starts[-1], self.step) as advance:
            while self.step < starts[-1] and not (self.history and self.is_hopeless(self.history)):
                started, epoch = time.monotonic(), bisect.bisect(starts, self.step) - 1
                steps = range(starts[epoch], starts[epoch + 1])
                self.callbacks.on_epoch_begin(epoch)
                for rows, batch in self._batches(epoch, steps):
                    self._take_step(rows, batch, self.step - steps.start)
                    advance(1 + self._catch_up(starts[-1]))
                    if self.step >= steps.stop:
                        break
                    if time.monotonic() - self._saved > _CHECKPOINT_SECONDS:
                        self._save()
                self._end_epoch(epoch, started)
                if self.network.stop_training:
                    break
        self.callbacks.on_train_end()

    def _catch_up(self, steps: int) -> int:
        """Skips the steps that the time does not allow, so that the schedule ends with it. Returns their number."""
        if math.isinf(left := self.seconds_left()):
            return 0
        first, budget = self._pace = self._pace or (self.step, left)
        due = steps - math.ceil((steps - first) * left / budget) if left > 0 else steps
        skipped = max(0, due - self.step)
        self.step, self.skipped = self.step + skipped, self.skipped + skipped
        return skipped

    def _batches(self, epoch: int, steps: range) -> Iterator[tuple[np.ndarray, Any]]:
        """The rest of the epoch, in order, read by several threads while the steps before it train."""
        seed = self.learner.context.settings.seed
        chooser = self.focus if self.focus and epoch >= self.focus.from_epoch else self.learner
        order = chooser.order(np.random.default_rng([seed, 0, epoch]), len(steps), self.batch_size)

        def read(step: int) -> tuple[np.ndarray, Any]:
            noise = np.random.default_rng([seed, 1, step]).random((self.batch_size, self.learner.NOISE), np.float32)
            rows = order[step - steps.start]
            return rows, self.stepper.distribute(rows, noise, epoch)

        with ThreadPoolExecutor(readers := min(_READERS, len(os.sched_getaffinity(0)))) as pool:
            yield from threads.ahead(pool, read, range(self.step, steps.stop), readers + 1)

    def _take_step(self, rows: np.ndarray, batch: Any, index: int) -> None:
        self.callbacks.on_train_batch_begin(index)
        if self.rates:
            self._set_rate(self.rates(self.step))
        self._unread.append((self.step + 1, rows, self.stepper(batch)))
        self.step += 1
        if any(map(_watches_steps, self.callbacks.callbacks)):
            self._read_losses()
            self.callbacks.on_train_batch_end(index, {"loss": self.losses[-1]})
        self._read_losses(_RUN_AHEAD)

    def _read_losses(self, but: int = 0) -> None:
        """Reading one waits for its step to end."""
        while len(self._unread) > but:
            step, rows, losses = self._unread.popleft()
            if not math.isfinite(loss := float(losses.mean)):
                advice = "Try a lower train.learning_rate, or train.precision=float32."
                raise Diverged(f"The loss became {loss} at step {step}, so nothing was pushed. {advice}")
            self.losses.append(loss)
            if self.focus:
                self.focus.note(rows, np.asarray(losses.each))

    def _set_rate(self, scheduled: float) -> None:
        optimizer = self.network.optimizer
        if self._rate and self.callbacks.callbacks:
            self.factor *= float(optimizer.learning_rate) / self._rate
        self._rate = float(np.float32(scheduled * self.factor))
        optimizer.learning_rate = self._rate

    def _end_epoch(self, epoch: int, started: float) -> None:
        self._read_losses()
        if self.focus:
            self.focus.end_epoch()
        self.stepper.average_statistics()
        logs = {"loss": float(np.mean(self.losses))} | {f"val_{k}": v for k, v in self.validate().items()}
        self.callbacks.on_epoch_end(epoch, dict(logs))
        seconds, count = time.monotonic() - started, self.validation_examples
        self.history.append({"epoch": epoch + 1, **logs, "val_examples": count, "seconds": round(seconds, 2)})
        self.losses = []
        with self.summaries.as_default(step=epoch + 1):
            for name, value in logs.items():
                tf.summary.scalar(name, value)
        self.summaries.flush()
        if not self.network.stop_training:
            self._save()
        cells = {name: f"{x:.4f}" if name.endswith("loss") else figures.share(x, count) for name, x in logs.items()}
        cells |= {"val_examples": f"{count:,}", "seconds": f"{seconds:.1f}"}
        events.listener().row({"epoch": f"{epoch + 1}/{self.learner.design.epochs}", **cells})

    def _save(self) -> None:
        self._read_losses()
        if self.is_chief:
            progress = Progress(step=self.step, history=self.history, losses=self.losses, factor=self.factor)
            self.checkpoints.save(progress, self.callbacks.callbacks)
        self._saved = time.monotonic()


def _watches_steps(callback: keras.callbacks.Callback) -> bool:
    hooks = (getattr(callback, name) for name in ("on_train_batch_end", "on_batch_end"))
    return any(getattr(hook, "__module__", None) != keras.callbacks.Callback.on_batch_end.__module__ for hook in hooks)
