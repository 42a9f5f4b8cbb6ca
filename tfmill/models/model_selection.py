"""What `train.model=auto` stands for before anything is measured, and which rivals the Trainer then tries.

It is apart from the networks, so the report's advice does not load them.
"""

from typing import Any, NamedTuple

from tfmill.base.questions import Ambiguous, Reading
from tfmill.config import choices
from tfmill.config.settings import Train
from tfmill.data.record_spec import AnySpec
from tfmill.modalities.audio.audio_spec import SPEECH_WINDOW_SECONDS, AudioSpec
from tfmill.modalities.image import band_choice
from tfmill.modalities.image.image_spec import BaseImageSpec
from tfmill.modalities.spec import InputSpec
from tfmill.models.backbones import hub
from tfmill.store.results import ResolvedModel
from tfmill.store.versions import Version

FAST = "fast"
DEFAULT_BACKBONES = {"image": "hf://facebook/dinov2-small", "audio": "hf://openai/whisper-tiny"}  # by input feature
LARGE_SIDE = 96  # from which an image is too large to learn quickly from scratch
LARGER_BACKBONES = {"image": "hf://facebook/dinov2-base", "audio": "hf://openai/whisper-small"}
_SMALLEST_SIDE = 32  # smaller images are mostly digits and icons, which are nothing like a backbone's photos
_SMALLEST_SIDE_TRIED = 28
_FEWEST_TO_TRY_SCRATCH = 1000  # examples, of which some must be set aside to judge it
_FEWEST_CLIPS_TO_TRY_SCRATCH = 50
_HIGHEST_AUDIBLE_RATE = 48_000
_FEWEST_MINUTES = 1  # of a time budget that has room for trials
_MUCH_CHANGED = 1.25  # the factor in the number of examples from which a retraining measures again
_FEW_PER_OUTPUT = 500
_FEW = 20_000


class Suggestion(NamedTuple):
    model: str
    reason: str


def suggest(input_spec: Any, outputs: int, examples: int) -> Suggestion:
    """The model that mostly suits so many training examples of a fixed size, for a head with so many outputs."""
    backbone = DEFAULT_BACKBONES.get(input_spec.FEATURE)
    if not backbone:
        return Suggestion(FAST, f"no pretrained model is offered for {input_spec.FEATURE}")
    if bands := _unusual_bands(input_spec):
        return _for_bands(FAST, bands)
    if isinstance(input_spec, AudioSpec):
        return _for_audio(input_spec, backbone)
    height, width, _ = input_spec.shape
    inputs = input_spec.NOUN
    if min(height, width) < _SMALLEST_SIDE:
        return Suggestion(FAST, f"{inputs} of {width}x{height} are too small for a pretrained model")
    if _is_little(outputs, examples):
        return Suggestion(backbone, f"{examples:,} {inputs} are too few to learn from scratch")
    if max(height, width) >= LARGE_SIDE:
        return Suggestion(backbone, f"{inputs} of {width}x{height} are too large to learn quickly from scratch")
    return Suggestion(FAST, f"{examples:,} small {inputs} are enough to learn from scratch")


def with_rivals(resolved: ResolvedModel, input_spec: Any, examples: int, settings: Train) -> ResolvedModel:
    """Adds the models that might beat the suggested one. Settings that are meant for one kind of model leave none."""
    backbone = DEFAULT_BACKBONES.get(input_spec.FEATURE)
    is_left_open = not (settings.model_choice or settings.gradient_descent_keys()) and settings.freeze is None
    if not backbone or _unusual_bands(input_spec) or not is_left_open or not has_time_for_trials(settings):
        return resolved
    models = [resolved.model]
    if _may_go_either_way(input_spec, examples):
        models += [backbone, FAST]
    if backbone in models and settings.preset == "best":
        models.append(LARGER_BACKBONES[input_spec.FEATURE])
    rivals = [
        ResolvedModel(model=model, weights=None if model == FAST else hub.named(model))
        for model in models
        if model != resolved.model
    ]
    return resolved.replace(rivals=rivals) if rivals else resolved


def has_time_for_trials(settings: Train) -> bool:
    return not settings.minutes or settings.minutes >= _FEWEST_MINUTES


def little_data_note(input_spec: Any, outputs: int, examples: int) -> str:
    """What to tell of a model that is trained from scratch, if anything."""
    if not _is_little(outputs, examples):
        return ""
    model = suggest(input_spec, outputs, examples).model
    if model == FAST:
        return f"With so little data, more {input_spec.NOUN} will help most."
    return f"With so little data a pretrained model is usually much better: --set train.model={model}"


def resolve(
    suggestion: Suggestion, from_scratch: str, spec: AnySpec, settings: Train, served: Version | None
) -> ResolvedModel:
    """Settles the model and its weights. It needs no network, so a model that is trained already is reused without one.

    Args:
        suggestion: The model for this data, which counts if the recipe says `auto`.
        from_scratch: The task's model that is not pretrained.
        spec: What the records hold.
        settings: The recipe's.
        served: The work folder's latest version, whose backbone and view are kept.

    Raises:
        Ambiguous: The recipe names a pretrained model, and the images have other bands than it takes.
    """
    check_bands(spec.input, settings)
    if settings.model_choice:
        suggestion = Suggestion(str(settings.model), "")
    elif bands := _unusual_bands(spec.input):
        suggestion = _for_bands(from_scratch, bands)
    elif served:
        suggestion = _like_the_served(suggestion, from_scratch, served)
    resolved = ResolvedModel(model=suggestion.model, reason=suggestion.reason)
    if choices.model_choice(suggestion.model) != choices.PRETRAINED:
        return resolved
    weights = hub.named(suggestion.model)
    served_weights = served.provenance.locations.backbone if served else None
    if not served or not served_weights or served_weights.name != weights.name:
        return resolved.replace(weights=weights)
    keeps_revision = served_weights.revision and "@" not in str(settings.model)
    has_same_preset = served.card.recipe.get("train.preset") == settings.preset
    has_same_shape = all(served.card.layout.get(key) == spec.to_dict().get(key) for key in ("shape", "seconds"))
    return resolved.replace(
        weights=served_weights if keeps_revision else weights,
        view=served.card.view if has_same_preset and has_same_shape else None,
    )


def with_selection(resolved: ResolvedModel, spec: AnySpec, examples: int, served: Version) -> ResolvedModel:
    """Adds what measuring settled for the served model, if its view is kept and the data has hardly changed."""
    selection = served.card.selection
    if not selection or not resolved.view or served.card.layout != spec.to_dict():
        return resolved
    has_changed_much = max(examples, selection.examples) >= _MUCH_CHANGED * min(examples, selection.examples)
    return resolved if has_changed_much else resolved.replace(selection=selection)


def check_bands(input_spec: InputSpec, settings: Train) -> None:
    """Raises `Ambiguous` if the recipe names a pretrained model for images that are neither grey nor colour."""
    count = _unusual_bands(input_spec)
    if not count or settings.model_choice != choices.PRETRAINED:
        return
    assert isinstance(input_spec, BaseImageSpec)
    from_scratch = Reading(f"all {count} bands, with a model from scratch", {"train.model": "auto"})
    question = f"The images have {count} bands, and a pretrained model takes 1 or 3. Which bands are to be used?"
    raise Ambiguous(question, [*band_choice.readings(count, input_spec.bands), from_scratch])


def _for_audio(spec: AudioSpec, backbone: str) -> Suggestion:
    if spec.rate > _HIGHEST_AUDIBLE_RATE:
        return Suggestion(FAST, "the clips hold ultrasound, and a pretrained model hears only up to 8 kHz")
    if spec.seconds > SPEECH_WINDOW_SECONDS:
        return Suggestion(FAST, f"a pretrained model hears at most {SPEECH_WINDOW_SECONDS} seconds at once")
    return Suggestion(backbone, "a pretrained model mostly needs far fewer clips")


def _may_go_either_way(input_spec: Any, examples: int) -> bool:
    """Whether only a trial can tell if a pretrained model beats one from scratch."""
    if isinstance(input_spec, AudioSpec):  # what tells the classes apart may lie above the backbone's band
        return examples >= _FEWEST_CLIPS_TO_TRY_SCRATCH and input_spec.seconds <= SPEECH_WINDOW_SECONDS
    short_side, long_side = sorted(input_spec.shape[:2])
    return bool(short_side >= _SMALLEST_SIDE_TRIED and long_side < LARGE_SIDE and examples >= _FEWEST_TO_TRY_SCRATCH)


def _unusual_bands(input_spec: InputSpec) -> int:
    """How many bands the inputs have, if they are images that are neither grey nor colour. Otherwise 0."""
    if isinstance(input_spec, BaseImageSpec) and not input_spec.is_grey_or_colour:
        return input_spec.input_channels
    return 0


def _for_bands(from_scratch: str, count: int) -> Suggestion:
    return Suggestion(from_scratch, f"it uses all {count} bands; for a pretrained model, pick 1 or 3 in data.bands")


def _like_the_served(suggestion: Suggestion, from_scratch: str, served: Version) -> Suggestion:
    """A work folder keeps its kind of model, so that a schedule keeps its latency."""
    backbone = served.provenance.locations.backbone
    keeps = "and a work folder keeps its kind of model"
    if backbone:
        return Suggestion(backbone.name, f"version {served.number} is built on it, {keeps}")
    if suggestion.model == from_scratch:
        return suggestion
    advice = f"This data suits --set train.model={suggestion.model}"
    return Suggestion(from_scratch, f"version {served.number} is not pretrained, {keeps}. {advice}")


def _is_little(outputs: int, examples: int) -> bool:
    return examples < min(_FEW_PER_OUTPUT * max(2, outputs), _FEW)
