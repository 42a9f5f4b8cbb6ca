"""What all our TFX components share: the recipe as their parameter, reusable outputs, and a record of the run."""

import contextlib
import json
import logging
import os
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, ClassVar, Generic, get_args

from tfx import types
from tfx.dsl.components.base import base_component, base_executor, executor_spec
from tfx.types.component_spec import ChannelParameter, ExecutionParameter

from tfmill.base import InputError, events, nearest, signals
from tfmill.cloud import secret_manager
from tfmill.components import channels
from tfmill.components.channels import CHANNELS
from tfmill.config import shipping
from tfmill.config.recipe import Recipe
from tfmill.data.records import ingesting
from tfmill.io import files
from tfmill.report import closing
from tfmill.store import code, lineage, lock, reuse
from tfmill.store.reuse import Output, R
from tfmill.store.run import RUN, Run, new_id
from tfmill.training import gpus
from tfmill.workarounds import heap

PLAN = "steps"
_BETWEEN_STEPS = 900  # seconds for which a cluster's run keeps a bucket while its next container starts
Artifacts = dict[str, list[types.Artifact]]


class Executor(base_executor.BaseExecutor, Generic[R]):
    """Runs one step. Its artifacts point into the step's reusable folder, not at TFX's folder per attempt."""

    RESULT: type[R]  # the type argument, as in Executor[Trained]
    recipe: Recipe
    run: Run
    is_managed: bool
    inputs: dict[str, types.Artifact]
    # Does the step's work, or finds it done. Takes what `open` makes of each input, under the name of its channel.
    produce: Callable[..., Output[R]]

    def __init_subclass__(cls) -> None:
        (cls.RESULT,) = get_args(cls.__orig_bases__[0])

    def open(self, channel: str, folder: Path) -> object:
        return channels.opened(channel, folder, self.run)

    def describe(self, result: R, **artifacts: types.Artifact) -> None:
        """Sets the properties that stock TFX components look for."""
        for artifact in artifacts.values():
            if splits := getattr(result, "splits", None):
                artifact.split_names = json.dumps(list(splits))

    def key(self, *depends_on: object, runs: Iterable[str] = ()) -> str:
        """Covers all that the step's module imports. `runs` names what it reaches through a seam, as module:object."""
        # The report is written once a step has failed, and shapes no output. Records have a key of their own.
        without = [closing.__name__, ingesting.__name__]
        return reuse.key(code.digest([type(self).__module__, *runs], without), *depends_on)

    def obtain(self, key: str, build: Callable[[Path], R], resumable: bool = False) -> Output[R]:
        return self.run.obtain(self.RESULT, key, build, resumable)

    def earlier(self, fits: Callable[[R], bool]) -> str | None:
        """The key of a finished output of this step whose result fits."""
        return found.folder.name if (found := self.run.earlier(self.RESULT, fits)) else None

    def Do(self, input_dict: Artifacts, output_dict: Artifacts, exec_properties: dict[str, Any]) -> None:
        # Managed runners give a step no run id, so the first step makes one and its artifacts carry it on.
        given = getattr(self._context, "pipeline_run_id", None)
        of_this_run = (one for name, found in input_dict.items() if name != "baseline_model" for one in found)
        carried = filter(None, (one.get_string_custom_property(RUN) for one in of_this_run))
        self.recipe, self.is_managed = shipping.unpack(exec_properties["recipe"]), not given
        run_id = given or exec_properties.get(RUN) or next(carried, None) or new_id()
        self.run = Run(self.recipe, run_id, (exec_properties.get(PLAN) or "").split())
        with signals.unwinding(), contextlib.ExitStack() as stack:
            try:
                if self.is_managed and self.recipe.cloud.runner == "vertex":
                    secret_manager.load(self.recipe)
                self.recipe.check_secrets()
                self.run.workdir.create()
                if files.is_remote(root := self.run.workdir.root):
                    goes_on = self.is_managed and self.RESULT.STEP in self.run.plan[:-1]
                    stack.enter_context(lock.holding(root, run=run_id, then_for=_BETWEEN_STEPS * goes_on))
                gpus.leave_to_workers(self.recipe.train)
                self._do(input_dict, output_dict)
            except BaseException as error:
                closing.fail(self.run, error, in_full=isinstance(error, Exception))  # an interrupt leaves little time
                raise

    def _do(self, input_dict: Artifacts, output_dict: Artifacts) -> None:
        started, listener = time.monotonic(), events.listener()
        self.inputs = {name: channels.only(name, found) for name, found in input_dict.items() if found}
        output = self.produce(**{name: self.open(name, files.path(one.uri)) for name, one in self.inputs.items()})
        heap.trim()
        marks = {RUN: self.run.id, lineage.KEY: output.key, lineage.CODE: json.dumps(code.of_recipe(self.recipe))}
        marks[lineage.ORIGIN] = "reused" if output.cached else lineage.MADE
        for name, (artifact,) in output_dict.items():
            with contextlib.suppress(OSError):
                os.rmdir(artifact.uri)  # the empty one that TFX made
            artifact.uri = str((output.folder / file).parent if (file := CHANNELS[name].file) else output.folder)
            for key, value in marks.items():
                artifact.set_string_custom_property(key, value)
        self.describe(output.result, **{name: artifacts[0] for name, artifacts in output_dict.items()})
        if self.is_managed or not self.run.plan:
            self._record_lineage([artifact for (artifact,) in output_dict.values()])
        self.run.record(output, seconds := time.monotonic() - started)
        for warning in output.result.warnings():
            listener.warn(warning)
            if not self.run.plan:  # nobody listens in a pipeline of the user's own
                logging.warning("%s: %s", self.RESULT.STEP, warning)
        listener.say(f"{'Reused' if output.cached else 'Done':<10}{self.RESULT.STEP} ({seconds:.1f} s)")

    def _record_lineage(self, outputs: list[types.Artifact]) -> None:
        sides = ([(one.mlmd_artifact, one.artifact_type) for one in side] for side in (self.inputs.values(), outputs))
        lineage.record(self.run.workdir, f"{type(self).__module__}.{self.RESULT.STEP}", self.recipe.to_json(), *sides)


def specs(executor: type[Executor[Any]], *inputs: str, optional: Sequence[str] = ()) -> tuple[Any, Any]:
    """A component's SPEC_CLASS and EXECUTOR_SPEC. Its outputs are the channels that carry its result."""
    outputs = {name: channel.kind for name, channel in CHANNELS.items() if channel.result is executor.RESULT}

    class Spec(types.ComponentSpec):
        PARAMETERS: ClassVar = {"recipe": ExecutionParameter(str), PLAN: ExecutionParameter(str, optional=True)}
        INPUTS: ClassVar = {
            name: ChannelParameter(type=CHANNELS[name].kind, optional=name in optional) for name in (*inputs, *optional)
        }
        OUTPUTS: ClassVar = {name: ChannelParameter(type=kind) for name, kind in outputs.items()}

    return Spec, executor_spec.ExecutorClassSpec(executor)


class Component(base_component.BaseComponent):
    """Takes the recipe, and its input channels by name."""

    def __init__(self, recipe: Recipe | str, **inputs: types.BaseChannel) -> None:
        known, title = self.SPEC_CLASS.INPUTS, type(self).__name__
        if not isinstance(recipe, Recipe | str):
            raise InputError(f"{title} takes a recipe from tfmill.load_recipe first, and its channels by name.")
        # `**trainer.outputs` brings model_run along with model.
        makers = {getattr(channel, "producer_component_id", None) for name, channel in inputs.items() if name in known}
        for name, given in inputs.items():
            came_along = name == getattr(given, "output_key", None) and given.producer_component_id in makers
            if name not in known and not came_along:
                takes = f"It takes {', '.join(['recipe', *known])}; all settings go in the recipe."
                raise InputError(f"{title} has no argument {name}.{nearest(name, known)} {takes}")
        if missing := [name for name, slot in known.items() if not slot.optional and inputs.get(name) is None]:
            raise InputError(f"{title} needs the channel {missing[0]}.")
        outputs = {name: types.Channel(type=slot.type) for name, slot in self.SPEC_CLASS.OUTPUTS.items()}
        text = recipe if isinstance(recipe, str) else recipe.to_json()  # a packed recipe is text already
        super().__init__(spec=self.SPEC_CLASS(recipe=text, **inputs, **outputs))
