"""The model that suits some data. Apart from the models, so that the report's advice does not depend on their code."""

from tfmill.core.tasks.classification.layout import Classes

FAST, BACKBONE = "fast", "hf://facebook/dinov2-small"
_SMALLEST = 32  # pixels; smaller pictures are digits and icons, which are nothing like a backbone's photos
_LARGE = 96
_FEW_PER_CLASS, _FEW = 500, 20_000


def suitable(layout: Classes, examples: int) -> tuple[str, str]:
    height, width, _ = layout.shape
    if min(height, width) < _SMALLEST:
        return FAST, f"pictures of {width}x{height} are too small for a pretrained model"
    if _is_little(layout, examples):
        return BACKBONE, f"{examples:,} pictures are too few to learn from scratch"
    if max(height, width) >= _LARGE:
        return BACKBONE, f"pictures of {width}x{height} are too large to learn quickly from scratch"
    return FAST, f"{examples:,} small pictures are enough to learn from scratch"


def notes_from_scratch(layout: Classes, examples: int) -> list[str]:
    """What to tell of a model that is not pretrained."""
    if not _is_little(layout, examples):
        return []
    if suitable(layout, examples)[0] == FAST:
        return ["With so little data, more pictures will help most."]
    return [f"With so little data a pretrained model is usually much better: --set train.model={BACKBONE}"]


def _is_little(layout: Classes, examples: int) -> bool:
    return examples < min(_FEW_PER_CLASS * len(layout.classes), _FEW)
