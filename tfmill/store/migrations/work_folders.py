"""Where earlier releases put what today's work folder keeps in provenance/ and predictions/."""

from collections.abc import Mapping
from pathlib import Path

from tfmill.base import secret
from tfmill.config import secrecy
from tfmill.io import files

_SUMMARY_FORMAT = 1


def fingerprint_folder(version: Path) -> Path:
    """Returns where a version with no entry in provenance/ may have the fingerprints of its examples."""
    return version / "assets.extra"


def recipe_without_secrets(recipe: Mapping[str, object]) -> dict[str, object]:
    """Returns a card's recipe as provenance/ may keep it. Earlier releases wrote secrets into cards."""
    public = {key: value for key, value in recipe.items() if not secrecy.is_secret(key, value)}
    data_path = public.get("data.path")
    if isinstance(data_path, str):
        public["data.path"] = secret.public_url(data_path)
    return public


def version_numbers_in_runs(runs: Path) -> list[int]:
    """Returns the numbers that the runs' summaries name. Without provenance/, nothing else knows a deleted version."""
    models = (files.read_versioned(file, _SUMMARY_FORMAT).get("model") for file in runs.glob("*/summary.json"))
    return [int(model.rpartition("/")[2]) for model in models if model]


def holds_predictions(step_folder: Path) -> bool:
    """Returns whether this folder below steps/ may hold a user's batch predictions, as in the second release."""
    return step_folder.name == "BulkInferrer"
