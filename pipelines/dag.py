"""The one DAG that every runner executes. It has no resolver nodes or custom drivers, which clusters reject."""

import re

from tfx import types
from tfx.dsl.components.base import base_node
from tfx.orchestration import metadata, pipeline

from tfmill import components
from tfmill.components import step
from tfmill.config import shipping
from tfmill.config.recipe import Recipe
from tfmill.store import lineage
from tfmill.store.workdir import Workdir

STEPS = (
    components.ExampleGen,
    components.StatisticsGen,
    components.SchemaGen,
    components.DataHealth,
    components.ExampleValidator,
    components.Transform,
    components.Tuner,
    components.Trainer,
    components.Evaluator,
    components.Exporter,
    components.Pusher,
    components.BulkInferrer,
    components.Report,
)
TRAINING_STEPS = ("Tuner", "Trainer")  # they get a cluster's accelerators
_OUTPUT_FOR_INPUT = {"hyperparameters": "best_hyperparameters"}  # where the two names differ
_WIRED_INPUTS = {components.BulkInferrer: ["pushed_model"]}  # where a step could take more than it should here


def nodes(recipe: Recipe, push: bool = True, with_user_code: bool = False) -> list[base_node.BaseNode]:
    """Builds the DAG's nodes, in the order that they run.

    Args:
        recipe: The run's settings, which also decide whether there is a Tuner and a BulkInferrer.
        push: Whether there is a Pusher.
        with_user_code: Whether each node carries the user's Python files, for a cluster.
    """
    recipe_text = shipping.pack(recipe) if with_user_code else recipe.to_json()
    optional_steps = {components.Tuner: recipe.tune.count, components.BulkInferrer: recipe.infer.path}
    planned_steps = [component for component in STEPS if optional_steps.get(component, True)]
    plan = " ".join(component.__name__ for component in planned_steps)

    built: list[base_node.BaseNode] = []
    outputs: dict[str, types.BaseChannel] = {}
    for component in planned_steps:
        if component is components.Pusher and not push:
            continue
        node = component(recipe_text, **_inputs_for(component, outputs))
        node.exec_properties[step.PLAN] = plan  # for the summary
        if built:  # one after another on a cluster too, so that a failure is the last thing recorded
            node.add_upstream_node(built[-1])
        built.append(node)
        outputs |= node.outputs
    return built


def _inputs_for(component: type[step.Component], outputs: dict[str, types.BaseChannel]) -> dict[str, types.BaseChannel]:
    """Wires each input to the earlier output of its name, if there is one."""
    inputs = {}
    for input_name in _WIRED_INPUTS.get(component, component.SPEC_CLASS.INPUTS):
        output_name = _OUTPUT_FOR_INPUT.get(input_name, input_name)
        if output_name in outputs:
            inputs[input_name] = outputs[output_name]
    return inputs


def local_pipeline(recipe: Recipe, push: bool = True) -> pipeline.Pipeline:
    """Builds the pipeline for TFX's local runner, with its metadata in the work folder."""
    workdir = Workdir.at(recipe.workdir)
    workdir.create()  # first, as TFX makes its folder on the spot
    tfx_folder = lineage.local_folder(workdir)
    return pipeline.Pipeline(
        pipeline_name=_pipeline_name(recipe),
        pipeline_root=str(tfx_folder / "attempts"),
        components=nodes(recipe, push),
        enable_cache=False,  # it is blind to file contents; see tfmill.store.reuse
        metadata_connection_config=metadata.sqlite_metadata_connection_config(str(tfx_folder / lineage.DATABASE)),
    )


def _pipeline_name(recipe: Recipe) -> str:
    return re.sub(r"[^a-z0-9]+", "-", recipe.name.lower()).strip("-")[:60] or "tfmill"
