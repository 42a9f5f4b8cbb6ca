"""A function for each JSON format. It takes a document of any release, and returns it as today's would write it.

Unknown keys are passed on. So are values of the wrong type, for validation to name them.
"""

from typing import Any

from tfmill.config import choices

Document = dict[str, Any]

_TASKS_WITH_IMAGES = ("classification", "tagging", "regression", "segmentation", "restoration")
_ALL_BITS = 16  # before records said how many bits a 16-bit image uses, it was taken to use them all


def upgrade_dataset(dataset: Document) -> Document:
    """Upgrades dataset.json. Earlier releases did not record how they had read the data."""
    unrecorded = {"labels_from": "", "splits_from": ""}
    return unrecorded | _upgrade_layout(dataset)


def upgrade_model_info(info: Document) -> Document:
    """Upgrades the description that an exported file, such as model.tflite, carries."""
    return _upgrade_layout(info)


def upgrade_model_card(card: Document) -> Document:
    """Upgrades a version's model_card.json."""
    unrecorded = {
        "backbone": _backbone_in_recipe(card.get("recipe")),
        "view": None,
        "hyperparameters": {},
        "started_from": None,
        "run": None,
    }
    card = unrecorded | _upgrade_layout(card)
    if isinstance(card.get("data"), dict):
        card["data"] = {"key": "", "adopted": ""} | card["data"]
    return _prefer_scores_without_leaks(_upgrade_scores(card))


def upgrade_summary(summary: Document) -> Document:
    """Upgrades a run's summary.json. Its figures stay as they were reported, since its checks quote them."""
    return _upgrade_scores(summary)


def upgrade_step_result(step: str, result: Document) -> Document:
    """Upgrades a step's result, which is `info` in its step.json.

    An old output is never reused, since its key covers the code. It is still read where a pipeline names it as a
    baseline, or looks for the last blessed model.
    """
    if step == "ExampleGen":
        return upgrade_dataset(result)
    if step == "Trainer":
        return _upgrade_layout(result)
    unrecorded: dict[str, Document] = {
        "DataHealth": {"splits": [], "caveats": []},
        "ExampleValidator": {"misfits": []},
        "Evaluator": {"model_key": "", "with_leaks": None, "slices": [], "caveats": []},
        "Exporter": {"blessed": False},
    }
    return unrecorded.get(step, {}) | result


def _upgrade_layout(document: Document) -> Document:
    """Upgrades the record spec that the document holds as `layout`. That of audio names its `input`."""
    layout = document.get("layout")
    if document.get("task") not in _TASKS_WITH_IMAGES or not isinstance(layout, dict) or "input" in layout:
        return document
    return document | {"layout": layout | {"bits": layout.get("bits", _ALL_BITS)}}


def _upgrade_scores(document: Document) -> Document:
    """The first release computed no confidence intervals, and did not record how many examples it scored."""
    return {"intervals": {}, "scored_examples": 0} | document


def _prefer_scores_without_leaks(card: Document) -> Document:
    """The second release counted leaked examples in `metrics`, and kept the true scores in `without_leaks`."""
    true_scores = card.get("without_leaks")
    if not isinstance(true_scores, dict) or true_scores.get("metrics") == card.get("metrics"):
        return card
    return card | true_scores | {"with_leaks": card.get("metrics")}


def _backbone_in_recipe(recipe: object) -> Document | None:
    """The first release named a pretrained model in the recipe alone, without its revision."""
    model = recipe.get("train.model") if isinstance(recipe, dict) else None
    if not isinstance(model, str) or choices.model_choice(model) != choices.PRETRAINED:
        return None
    return {"name": model, "revision": None, "licence": None}
