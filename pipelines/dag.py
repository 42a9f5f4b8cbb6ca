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
TRAINING = ("Tuner", "Trainer")  # the steps that get a cluster's accelerators
_OUTPUTS = {"hyperparameters": "best_hyperparameters"}  # where an input has another name than the output that it takes
_ONLY = {components.BulkInferrer: ["pushed_model"]}  # where a step could take more than it should here


def nodes(recipe: Recipe, push: bool = True, shipped: bool = False) -> list[base_node.BaseNode]:
    """In the order that they run. If `shipped`, they carry the user's files with them."""
    text = shipping.pack(recipe) if shipped else recipe.to_json()
    steps: list[base_node.BaseNode] = []
    channels: dict[str, types.BaseChannel] = {}
    asked_for = {components.Tuner: recipe.tune.count, components.BulkInferrer: recipe.infer.path}
    for kind in (planned := [kind for kind in STEPS if asked_for.get(kind, True)]):
        if push or kind is not components.Pusher:
            wanted = {key: _OUTPUTS.get(key, key) for key in _ONLY.get(kind, kind.SPEC_CLASS.INPUTS)}
            node = kind(text, **{key: channels[output] for key, output in wanted.items() if output in channels})
            node.exec_properties[step.PLAN] = " ".join(each.__name__ for each in planned)  # for the summary
            if steps:  # one after another on a cluster too, so that a failure is the last thing recorded
                node.add_upstream_node(steps[-1])
            steps.append(node)
            channels |= node.outputs
    return steps


def name_of(recipe: Recipe) -> str:
    return re.sub(r"[^a-z0-9]+", "-", recipe.name.lower()).strip("-")[:60] or "tfmill"


def local_pipeline(recipe: Recipe, push: bool = True) -> pipeline.Pipeline:
    (workdir := Workdir.at(recipe.workdir)).create()  # first, as TFX makes its folder on the spot
    home = lineage.home(workdir)
    return pipeline.Pipeline(
        pipeline_name=name_of(recipe),
        pipeline_root=str(home / "attempts"),
        components=nodes(recipe, push),
        enable_cache=False,  # it is blind to file contents; see tfmill.store.reuse
        metadata_connection_config=metadata.sqlite_metadata_connection_config(str(home / lineage.DATABASE)),
    )
