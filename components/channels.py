"""What may pass between components: each channel's artifact type, and how a step gets at what it holds."""

from pathlib import Path
from typing import NamedTuple

from tfx import types
from tfx.types import standard_artifacts as standard

from tfmill.base import InputError, counted
from tfmill.data.records import ingestion
from tfmill.io import files
from tfmill.store import results, reuse
from tfmill.store.description import Description
from tfmill.store.reuse import Output
from tfmill.store.run import Run


class Channel(NamedTuple):
    """What a channel carries.

    Attributes:
        artifact_type: The TFX type of its artifact.
        result: The result of the step that fills it, or None if it is only an input.
        file: If the artifact is a folder with a single file, that file's path below the step's folder.
    """

    artifact_type: type[types.Artifact]
    result: type[results.Result] | None = None
    file: str = ""

    def artifact_folder(self, step_folder: Path) -> Path:
        return (step_folder / self.file).parent if self.file else step_folder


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


def single_artifact(name: str, artifacts: list[types.Artifact]) -> types.Artifact:
    if len(artifacts) > 1:
        raise InputError(f"The channel {name} holds {len(artifacts)} artifacts, and tfmill's components take one.")
    return artifacts[0]


def open_input(name: str, folder: Path, run: Run) -> Output[results.Result] | Path:
    """Opens the artifact of an input channel.

    Args:
        name: The channel's key in `CHANNELS`.
        folder: The artifact's folder.
        run: The current run, in whose work folder another ExampleGen's records are converted.

    Returns:
        The output of the step that filled the channel. For a channel that a stock component may fill too, it is the
        artifact's file or folder.

    Raises:
        InputError: If the folder does not hold what the channel takes.
    """
    channel = CHANNELS[name]
    if channel.file:
        return _single_file(name, folder)
    if not channel.result:
        return folder
    output = reuse.find(folder, channel.result)
    if output:
        return output
    if channel.result is results.Converted and not (folder / Description.FILE).exists():
        return ingestion.adopt(run, folder)
    advice = f"The channel {name} takes only that; docs/tfx.md shows what connects to what."
    raise InputError(f"{folder} is not the whole output of tfmill's {channel.result.STEP}. {advice}")


def _single_file(name: str, folder: Path) -> Path:
    contents = list(files.list_files(folder).values())
    if len(contents) != 1:
        raise InputError(f"{folder} holds {counted(len(contents), 'files')}, and the channel {name} takes one.")
    return contents[0]
