"""The one DAG that every runner executes. It has no resolver nodes or custom drivers, which clusters reject."""

import re

from tfx.dsl.components.base import base_node
from tfx.orchestration import metadata, pipeline

from tfmill import components
from tfmill.components.recipe import Recipe
from tfmill.components.workdir import Workdir


def nodes(recipe: Recipe, push: bool = True) -> list[base_node.BaseNode]:
    example_gen = components.ExampleGen(recipe)
    examples = example_gen.outputs["examples"]
    statistics_gen = components.StatisticsGen(recipe, examples=examples)
    validator = components.ExampleValidator(recipe, examples=examples, statistics=statistics_gen.outputs["statistics"])
    transform = components.Transform(recipe, examples=examples, anomalies=validator.outputs["anomalies"])
    trainer = components.Trainer(recipe, examples=examples, transform_graph=transform.outputs["transform_graph"])
    model = trainer.outputs["model"]
    evaluator = components.Evaluator(recipe, examples=examples, model=model)
    judged = {"examples": examples, "model": model, "blessing": evaluator.outputs["blessing"]}
    exporter = components.Exporter(recipe, **judged)
    steps = [example_gen, statistics_gen, validator, transform, trainer, evaluator, exporter]
    if push:
        steps.append(components.Pusher(recipe, **judged, exports=exporter.outputs["exports"]))
    return steps


def name_of(recipe: Recipe) -> str:
    return re.sub(r"[^a-z0-9]+", "-", recipe.name.lower()).strip("-")[:60] or "tfmill"


def local_pipeline(recipe: Recipe, push: bool = True) -> pipeline.Pipeline:
    home = Workdir.at(recipe.workdir).tfx
    return pipeline.Pipeline(
        pipeline_name=name_of(recipe),
        pipeline_root=str(home / "attempts"),
        components=nodes(recipe, push),
        enable_cache=False,  # it is blind to file contents; see tfmill.components.reuse
        metadata_connection_config=metadata.sqlite_metadata_connection_config(str(home / "metadata.sqlite")),
    )
