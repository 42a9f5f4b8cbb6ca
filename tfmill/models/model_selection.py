"""The model that suits some data. Apart from the models, so that the report's advice does not depend on their code."""

from tfmill.tasks.inputs.layout import Joined

FAST, BACKBONE = "fast", "hf://facebook/dinov2-small"
_SMALLEST = 32  # pixels; smaller images are digits and icons, which are nothing like a backbone's photos
_LARGE = 96
_FEW_PER_CLASS, _FEW = 500, 20_000


def suitable(layout: Joined, examples: int) -> tuple[str, str]:
    height, width, _ = layout.shape
    if not layout.picture_bits():
        return FAST, "no pretrained model is offered for sound"
    if min(height, width) < _SMALLEST:
        return FAST, f"images of {width}x{height} are too small for a pretrained model"
    if _is_little(layout, examples):
        return BACKBONE, f"{examples:,} images are too few to learn from scratch"
    if max(height, width) >= _LARGE:
        return BACKBONE, f"images of {width}x{height} are too large to learn quickly from scratch"
    return FAST, f"{examples:,} small images are enough to learn from scratch"


def notes_from_scratch(layout: Joined, examples: int) -> list[str]:
    """What to tell of a model that is not pretrained."""
    if not _is_little(layout, examples):
        return []
    if suitable(layout, examples)[0] == FAST:
        return [f"With so little data, more {'images' if layout.picture_bits() else 'clips'} will help most."]
    return [f"With so little data a pretrained model is usually much better: --set train.model={BACKBONE}"]


def _is_little(layout: Joined, examples: int) -> bool:
    return examples < min(_FEW_PER_CLASS * max(2, layout.outputs), _FEW)
