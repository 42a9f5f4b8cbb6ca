"""What all our TFX components share: the recipe as their parameter, reusable outputs, and a record of the run."""

import contextlib
import json
import logging
import os
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Generic, get_args

from tfx import types
from tfx.dsl.components.base import base_component, base_executor, executor_spec
from tfx.types.component_spec import ChannelParameter, ExecutionParameter

from tfmill.base import InputError, did_you_mean, events, signals
from tfmill.cloud import secret_manager
from tfmill.components import channels
from tfmill.components.channels import CHANNELS
from tfmill.config import shipping
from tfmill.config.recipe import Recipe
from tfmill.data.records import ingestion
from tfmill.io import files
from tfmill.report import closing
from tfmill.store import code, lineage, lock, reuse
from tfmill.store.reuse import Output, R
from tfmill.store.run import RUN, Run, new_id
from tfmill.training import gpus
from tfmill.workarounds import heap, tfx_executor

PLAN = "steps"  # the parameter that lists the DAG's steps; a pipeline of the user's own leaves it out
_SECONDS_BETWEEN_STEPS = 900  # for which a cluster's run keeps a bucket's lease while its next container starts
Artifacts = dict[str, list[types.Artifact]]


class Executor(base_executor.BaseExecutor, Generic[R]):
    """Runs one step. Its artifacts point into the step's reusable folder, not at TFX's folder for each attempt.

    A subclass names its result as the type argument, and defines `produce`.

    Attributes:
        RESULT: The type argument, as in `Executor[Trained]`.
        recipe: The run's settings.
        run: The run that this step is part of.
        is_managed: Whether the step runs in a container of its own, on Vertex AI or Kubeflow.
        inputs: The artifact of each input channel that holds one.
        started: When the step's work began, by `time.monotonic`.
        produce: Does the step's work, or finds it done. It takes what `open` makes of each input, under the name of
            its channel.

    Example:
        class Executor(step.Executor[Statistics]):
            def produce(self, examples: Output[Converted]) -> Output[Statistics]:
                def build(folder: Path) -> Statistics: ...

                return self.obtain(self.key(examples.key), build)
    """

    RESULT: type[R]
    recipe: Recipe
    run: Run
    is_managed: bool
    inputs: dict[str, types.Artifact]
    started: float
    produce: Callable[..., Output[R]]

    def __init_subclass__(cls) -> None:
        (cls.RESULT,) = get_args(cls.__orig_bases__[0])

    def open(self, channel: str, folder: Path) -> object:
        """Turns an input artifact's folder into the argument that `produce` takes."""
        return channels.open_input(channel, folder, self.run)

    def describe(self, result: R, **artifacts: types.Artifact) -> None:
        """Sets the properties that stock TFX components look for on the output artifacts."""
        splits = getattr(result, "splits", None)
        if splits:
            for artifact in artifacts.values():
                artifact.split_names = json.dumps(list(splits))

    def key(self, *depends_on: object, runs: Iterable[str] = ()) -> str:
        """Returns the cache key of the step's output, which also covers all the code that its module imports.

        Args:
            *depends_on: The settings and the keys of the inputs that shape the output, as JSON values.
            runs: The code that the step reaches through a registry and does not import, as module:object.
        """
        # The report is written once a step has failed, and shapes no output. Records have a key of their own.
        excluded = [closing.__name__, ingestion.__name__]
        code_hash = code.digest([type(self).__module__, *runs], excluded)
        return reuse.key(code_hash, *depends_on)

    def obtain(self, key: str, build: Callable[[Path], R], resumable: bool = False) -> Output[R]:
        """Returns the output that is cached under `key`, and builds it first if there is none.

        Args:
            key: From `key`.
            build: Fills the output's folder, and returns the step's result.
            resumable: Whether `build` carries on from the files that an interrupted attempt left.
        """
        return self.run.obtain(self.RESULT, key, build, resumable)

    def earlier(self, fits: Callable[[R], bool]) -> str | None:
        """Returns the key of a finished output of this step whose result fits, if there is one."""
        output = self.run.earlier(self.RESULT, fits)
        return output.folder.name if output else None

    def Do(self, input_dict: Artifacts, output_dict: Artifacts, exec_properties: dict[str, Any]) -> None:
        """TFX's entry point. If the step fails, this ends the run with a summary, a report and the webhook."""
        local_run_id = tfx_executor.pipeline_run_id(self)
        self.is_managed = not local_run_id
        self.recipe = shipping.unpack(exec_properties["recipe"])
        # Managed runners give a step no run id, so the first step makes one and its artifacts carry it on.
        run_id = local_run_id or exec_properties.get(RUN) or _run_id_of(input_dict) or new_id()
        plan = (exec_properties.get(PLAN) or "").split()
        self.run = Run(self.recipe, run_id, plan)
        with signals.unwind_on_sigterm(), contextlib.ExitStack() as stack:
            try:
                self._prepare(stack)
                self._execute(input_dict, output_dict)
            except BaseException as error:
                closing.fail(self.run, error, in_full=isinstance(error, Exception))  # an interrupt leaves little time
                raise

    def _prepare(self, stack: contextlib.ExitStack) -> None:
        """Loads the secrets, makes the work folder, and takes a bucket's lease until `stack` closes."""
        if self.is_managed and self.recipe.cloud.runner == "vertex":
            secret_manager.load(self.recipe)
        self.recipe.check_secrets()
        workdir = self.run.workdir
        workdir.create()
        if files.is_remote(workdir.root):
            has_next_container = self.is_managed and self.RESULT.STEP in self.run.plan[:-1]
            seconds_after = _SECONDS_BETWEEN_STEPS if has_next_container else 0
            stack.enter_context(lock.holding(workdir.root, run=self.run.id, then_for=seconds_after))
        gpus.leave_to_workers(self.recipe.train)

    def _execute(self, input_dict: Artifacts, output_dict: Artifacts) -> None:
        self.started = time.monotonic()
        self.inputs = {
            name: channels.single_artifact(name, artifacts) for name, artifacts in input_dict.items() if artifacts
        }
        arguments = {name: self.open(name, files.path(artifact.uri)) for name, artifact in self.inputs.items()}
        output = self.produce(**arguments)
        heap.trim()

        outputs = {name: artifact for name, (artifact,) in output_dict.items()}
        self._point_at(output, outputs)
        self.describe(output.result, **outputs)
        if self.is_managed or not self.run.plan:  # otherwise TFX records it in the work folder
            self._record_lineage(outputs)
        seconds = time.monotonic() - self.started
        self.run.record(output, seconds)
        self._print_outcome(output, seconds)

    def _point_at(self, output: Output[R], artifacts: Mapping[str, types.Artifact]) -> None:
        """Points the artifacts at the output's folder, and notes on each where it came from."""
        properties = {
            RUN: self.run.id,
            lineage.KEY: output.key,
            lineage.CODE: json.dumps(code.of_recipe(self.recipe)),
            lineage.ORIGIN: "reused" if output.cached else lineage.MADE,
        }
        for name, artifact in artifacts.items():
            with contextlib.suppress(OSError):
                os.rmdir(artifact.uri)  # the empty one that TFX made
            artifact.uri = str(CHANNELS[name].artifact_folder(output.folder))
            for key, value in properties.items():
                artifact.set_string_custom_property(key, value)

    def _record_lineage(self, outputs: Mapping[str, types.Artifact]) -> None:
        def with_types(artifacts: Mapping[str, types.Artifact]) -> list[tuple[Any, Any]]:
            return [(artifact.mlmd_artifact, artifact.artifact_type) for artifact in artifacts.values()]

        step = f"{type(self).__module__}.{self.RESULT.STEP}"
        lineage.record(self.run.workdir, step, self.recipe.to_json(), with_types(self.inputs), with_types(outputs))

    def _print_outcome(self, output: Output[R], seconds: float) -> None:
        listener = events.listener()
        for warning in output.result.warnings():
            listener.warn(warning)
            if not self.run.plan:  # nobody listens in a pipeline of the user's own
                logging.warning("%s: %s", self.RESULT.STEP, warning)
        outcome = "Reused" if output.cached else "Done"
        listener.say(f"{outcome:<10}{self.RESULT.STEP} ({seconds:.1f} s)")


def _run_id_of(input_dict: Artifacts) -> str | None:
    for name, artifacts in input_dict.items():
        if name == "baseline_model":  # it comes from an earlier run
            continue
        for artifact in artifacts:
            run_id: str = artifact.get_string_custom_property(RUN)
            if run_id:
                return run_id
    return None


def specs(executor: type[Executor[Any]], *inputs: str, optional: Sequence[str] = ()) -> tuple[Any, Any]:
    """Returns a component's `SPEC_CLASS` and `EXECUTOR_SPEC`.

    Args:
        executor: The step. The component's outputs are the channels that carry its result.
        *inputs: The names of the input channels that it needs.
        optional: The names of those that it can do without.
    """
    input_parameters = {
        name: ChannelParameter(type=CHANNELS[name].artifact_type, optional=name in optional)
        for name in (*inputs, *optional)
    }
    output_parameters = {
        name: ChannelParameter(type=channel.artifact_type)
        for name, channel in CHANNELS.items()
        if channel.result is executor.RESULT
    }

    class Spec(types.ComponentSpec):
        PARAMETERS: ClassVar = {"recipe": ExecutionParameter(str), PLAN: ExecutionParameter(str, optional=True)}
        INPUTS: ClassVar = input_parameters
        OUTPUTS: ClassVar = output_parameters

    return Spec, executor_spec.ExecutorClassSpec(executor)


class Component(base_component.BaseComponent):
    """The base of tfmill's components.

    Args:
        recipe: All settings, from `tfmill.load_recipe`. A packed recipe, which is text, works too.
        **inputs: The input channels, by name. The other outputs of an input's component are ignored, so that
            `**trainer.outputs` may bring `model_run` along with `model`.

    Raises:
        InputError: If the recipe or a channel is missing, or an argument is unknown.
    """

    def __init__(self, recipe: Recipe | str, **inputs: types.BaseChannel) -> None:
        if not isinstance(recipe, Recipe | str):
            problem = "takes a recipe from tfmill.load_recipe first, and its channels by name."
            raise InputError(f"{type(self).__name__} {problem}")
        self._check_inputs(inputs)
        outputs = {name: types.Channel(type=parameter.type) for name, parameter in self.SPEC_CLASS.OUTPUTS.items()}
        recipe_text = recipe if isinstance(recipe, str) else recipe.to_json()
        super().__init__(spec=self.SPEC_CLASS(recipe=recipe_text, **inputs, **outputs))

    @classmethod
    def _check_inputs(cls, inputs: Mapping[str, types.BaseChannel]) -> None:
        parameters = cls.SPEC_CLASS.INPUTS
        producers = {getattr(inputs[name], "producer_component_id", None) for name in inputs if name in parameters}
        for name, channel in inputs.items():
            came_along = name == getattr(channel, "output_key", None) and channel.producer_component_id in producers
            if name not in parameters and not came_along:
                advice = f"It takes {', '.join(['recipe', *parameters])}; all settings go in the recipe."
                raise InputError(f"{cls.__name__} has no argument {name}.{did_you_mean(name, parameters)} {advice}")
        for name, parameter in parameters.items():
            if not parameter.optional and inputs.get(name) is None:
                raise InputError(f"{cls.__name__} needs the channel {name}.")
