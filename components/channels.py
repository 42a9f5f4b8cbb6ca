"""What may pass between components: each channel's artifact type, and how a step gets at what it holds."""

from pathlib import Path
from typing import NamedTuple

from tfx import types
from tfx.types import standard_artifacts as standard

from tfmill.base import InputError, counted
from tfmill.data.records import ingesting
from tfmill.io import files
from tfmill.store import results, reuse
from tfmill.store.description import Description
from tfmill.store.reuse import Output
from tfmill.store.run import Run


class Channel(NamedTuple):
    kind: type[types.Artifact]
    result: type[results.Result] | None = None  # of the step that fills it; none if it is only an input
    file: str = ""  # below that step's folder, where the artifact is that one file's folder


CHANNELS = {
    "examples": Channel(standard.Examples, results.Converted),
    "statistics": Channel(standard.ExampleStatistics, results.Statistics),
    "schema": Channel(standard.Schema, results.Schematized, results.Schematized.FILE),
    "health": Channel(standard.ExampleAnomalies, results.Examined),
    "anomalies": Channel(standard.ExampleAnomalies, results.Validated),
    "transform_graph": Channel(standard.TransformGraph, results.Transformed),
    "best_hyperparameters": Channel(standard.HyperParameters, results.Searched, results.Searched.FILE),
    "hyperparameters": Channel(standard.HyperParameters, file=results.Searched.FILE),
    "model": Channel(standard.Model, results.Trained),
    "model_run": Channel(standard.ModelRun, results.Trained),
    "baseline_model": Channel(standard.Model),
    "evaluation": Channel(standard.ModelEvaluation, results.Evaluated),
    "blessing": Channel(standard.ModelBlessing, results.Evaluated),
    "exports": Channel(standard.InfraBlessing, results.Exported),
    "pushed_model": Channel(standard.PushedModel, results.Pushed),
    "inference_result": Channel(standard.InferenceResult, results.Inferred),
    "report": Channel(standard.ModelRun, results.Reported),
}


def only(name: str, artifacts: list[types.Artifact]) -> types.Artifact:
    if len(artifacts) > 1:
        raise InputError(f"The channel {name} holds {len(artifacts)} artifacts, and tfmill's components take one.")
    return artifacts[0]


def opened(name: str, folder: Path, run: Run) -> Output[results.Result] | Path:
    """The output of the step that filled it. Where any component may have, it is the artifact's file or folder."""
    channel = CHANNELS[name]
    if channel.file:
        if len(found := list(files.below(folder).values())) != 1:
            raise InputError(f"{folder} holds {counted(len(found), 'files')}, and the channel {name} takes one.")
        return found[0]
    if not channel.result:
        return folder
    if output := reuse.find(folder, channel.result):
        return output
    if channel.result is results.Converted and not (folder / Description.FILE).exists():
        return ingesting.adopt(run, folder)
    advice = f"The channel {name} takes only that; docs/tfx.md shows what connects to what."
    raise InputError(f"{folder} is not the whole output of tfmill's {channel.result.STEP}. {advice}")
