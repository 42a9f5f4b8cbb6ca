"""What all our TFX components share: the recipe as their parameter, reusable outputs, and a record of the run."""

import contextlib
import os
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, ClassVar

from tfx import types
from tfx.dsl.components.base import base_component, base_executor, executor_spec
from tfx.types.component_spec import ChannelParameter, ExecutionParameter

from tfmill.core.base import events, files
from tfmill.core.base.errors import InputError, Refused
from tfmill.core.recipe import shipping
from tfmill.core.recipe.recipe import Recipe
from tfmill.core.report import closing
from tfmill.core.store import reuse, summary
from tfmill.core.store.workdir import Workdir

RUN = "tfmill_run"
Artifacts = dict[str, list[types.Artifact]]


class Executor(base_executor.BaseExecutor):
    """Runs one step. Its artifacts point into the step's reusable folder, not at TFX's folder per attempt."""

    STEP: ClassVar[str]
    recipe: Recipe
    workdir: Workdir
    run_id: str
    is_managed: bool
    # Does the step's work, or finds it done. Takes each input's `reuse.Output` under the name of its channel.
    produce: Callable[..., reuse.Output]

    def describe(self, output: reuse.Output, **artifacts: types.Artifact) -> None:
        """Sets the properties that stock TFX components look for."""

    def folder(self, *depends_on: Any) -> Path:
        return self.workdir.steps / self.STEP / reuse.key(self.STEP, *depends_on)

    def earlier(self, fits: Callable[[dict[str, Any]], bool]) -> Path | None:
        """The folder of a finished output of this step whose info fits."""
        outputs = reuse.finished(self.workdir.steps / self.STEP)
        return next((output.folder for output in outputs if fits(output.info)), None)

    def Do(self, input_dict: Artifacts, output_dict: Artifacts, exec_properties: dict[str, Any]) -> None:
        self.recipe = shipping.unpack(exec_properties["recipe"])
        self.workdir = Workdir.at(self.recipe.workdir)
        self.workdir.create()
        # Managed runners give a step no run id, so the first step makes one and its artifacts carry it on.
        given = getattr(self._context, "pipeline_run_id", None)
        carried = (artifacts[0].get_string_custom_property(RUN) for artifacts in input_dict.values())
        self.is_managed, self.run_id = not given, given or next(carried, None) or summary.new_id()
        try:
            self._do(input_dict, output_dict)
        except Refused:
            raise
        except Exception as error:
            with contextlib.suppress(OSError):  # the disk may be full
                closing.close(self.recipe, self.run_id, str(error) or type(error).__name__)
            raise

    def _do(self, input_dict: Artifacts, output_dict: Artifacts) -> None:
        started = time.monotonic()
        output = self.produce(**{name: _opened(artifacts[0]) for name, artifacts in input_dict.items()})
        for (artifact,) in output_dict.values():
            with contextlib.suppress(OSError):
                os.rmdir(artifact.uri)  # the empty one that TFX made
            artifact.uri = str(output.folder)
            artifact.set_string_custom_property("tfmill_key", output.key)
            artifact.set_string_custom_property(RUN, self.run_id)
        self.describe(output, **{name: artifacts[0] for name, artifacts in output_dict.items()})
        record = {
            "seconds": round(time.monotonic() - started, 2),
            "cached": output.cached,
            "folder": str(output.folder),
            "info": output.info,
        }
        files.write_json(self.workdir.run(self.run_id) / f"{self.STEP}.json", record)
        events.listener().finished(self.STEP, record)


def _opened(artifact: types.Artifact) -> reuse.Output:
    output = reuse.find(files.path(artifact.uri))
    if output is None:
        raise InputError(f"{artifact.uri} is not the whole output of a tfmill component.")
    return output


def spec(inputs: Mapping[str, type], outputs: Mapping[str, type]) -> Any:
    """The ComponentSpec of a step with these typed channels."""

    class Spec(types.ComponentSpec):
        PARAMETERS: ClassVar = {"recipe": ExecutionParameter(type=str)}
        INPUTS: ClassVar = {name: ChannelParameter(type=kind) for name, kind in inputs.items()}
        OUTPUTS: ClassVar = {name: ChannelParameter(type=kind) for name, kind in outputs.items()}

    return Spec


def runs(executor: type[Executor]) -> Any:
    return executor_spec.ExecutorClassSpec(executor)


class Component(base_component.BaseComponent):
    """Takes the recipe, and its input channels by name."""

    def __init__(self, recipe: Recipe | str, **inputs: types.BaseChannel) -> None:
        outputs = {name: types.Channel(type=slot.type) for name, slot in self.SPEC_CLASS.OUTPUTS.items()}
        text = recipe if isinstance(recipe, str) else recipe.to_json()  # a packed recipe is text already
        super().__init__(spec=self.SPEC_CLASS(recipe=text, **inputs, **outputs))
