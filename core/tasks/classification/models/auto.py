"""What `train.model=auto` stands for."""

from tfmill.core.recipe import choices
from tfmill.core.recipe.settings import Train
from tfmill.core.store.results import Choice
from tfmill.core.store.versions import Version
from tfmill.core.tasks.classification.layout import Classes
from tfmill.core.tasks.classification.models import backbones, hub

_SMALLEST = 32  # pixels; smaller pictures are digits and icons, which are nothing like a backbone's photos
_LARGE = 96
_FEW_PER_CLASS, _FEW = 500, 20_000
_FAST = "fast"


def choose(layout: Classes, examples: int, settings: Train, serving: Version | None) -> Choice:
    """Needs no network, so that a model which is trained already is reused without one."""
    served = _served(serving) if serving else None
    same_preset = bool(serving and serving.card.recipe.get("train.preset") == settings.preset)
    if settings.model_choice:
        model, reason = str(settings.model), ""
        if settings.model_choice != choices.PRETRAINED:
            return Choice(model=model)
    else:
        model, reason = suitable(layout, examples, settings.preset)
        if serving and not served and model != _FAST:
            reason = f"version {serving.number} is not pretrained, and a work folder keeps its kind of model"
            return Choice(model=_FAST, reason=f"{reason}. This data suits --set train.model={model}")
        if serving and served:
            is_ours = served.model in (hub.SMALL, hub.BASE) and not same_preset
            model, reason = _backbone(settings.preset) if is_ours else served.model, f"version {serving.number} has it"
            reason = "the preset changed" if model != served.model else reason
        if model == _FAST:
            return Choice(model=model, reason=reason)
    choice = Choice(model=model, reason=reason, weights=hub.named(model))
    if served and served.weights and choice.weights and served.weights.name == choice.weights.name:
        if served.weights.name.startswith(hub.SCHEME) and "@" not in model:
            choice = choice.but(weights=choice.weights.but(revision=served.weights.revision or choice.weights.revision))
        return choice.but(view=served.view if same_preset else None)
    return choice.but(may_fall_back=not settings.model_choice and not served)


def fetch(choice: Choice) -> Choice:
    """The choice with its weights at hand, or else `fast` with a caveat."""
    try:
        return choice.but(weights=backbones.locate(choice.weights)[0]) if choice.weights else choice
    except hub.Unavailable as problem:
        if not choice.may_fall_back:
            raise
        caveat = (
            f"{choice.model} could not be fetched ({problem.reason}), so fast is trained, which is much weaker on "
            f"such data. Once the hub can be reached, set train.model={choice.model}."
        )
        return Choice(model=_FAST, reason="the hub cannot be reached", caveat=caveat)


def suitable(layout: Classes, examples: int, preset: str) -> tuple[str, str]:
    height, width, _ = layout.shape
    if min(height, width) < _SMALLEST:
        return _FAST, f"pictures of {width}x{height} are too small for a pretrained model"
    if examples < min(_FEW_PER_CLASS * len(layout.classes), _FEW):
        return _backbone(preset), f"{examples:,} pictures are too few to learn from scratch"
    if max(height, width) >= _LARGE:
        return _backbone(preset), f"pictures of {width}x{height} are too large to learn quickly from scratch"
    return _FAST, f"{examples:,} small pictures are enough to learn from scratch"


def _backbone(preset: str) -> str:
    return hub.BASE if preset == "best" else hub.SMALL


def _served(version: Version) -> Choice | None:
    """The version's pretrained model, if it has one. The first release's cards name it in their recipe alone."""
    if weights := version.card.backbone:
        return Choice(model=weights.name, weights=weights, view=version.card.view)
    model = str(version.card.recipe.get("train.model", ""))
    return Choice(model=model) if choices.of_model(model) == choices.PRETRAINED else None
