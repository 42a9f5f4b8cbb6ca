"""What `train.model=auto` stands for."""

from tfmill.base import InputError
from tfmill.config import choices
from tfmill.config.settings import Train
from tfmill.models import backbones, hub
from tfmill.models.model_selection import FAST, suitable
from tfmill.store.results import ResolvedModel
from tfmill.store.versions import Version
from tfmill.tasks.inputs.layout import Joined


def choose(layout: Joined, examples: int, settings: Train, serving: Version | None) -> ResolvedModel:
    """Needs no network, so that a model which is trained already is reused without one."""
    return settle(suitable(layout, examples), FAST, layout, settings, serving)


def settle(
    suited: tuple[str, str], plain: str, layout: Joined, settings: Train, serving: Version | None
) -> ResolvedModel:
    """`suited` is the model for this data, with the reason. `plain` is the one that is not pretrained."""
    model, reason = (str(settings.model), "") if settings.model_choice else _auto(*suited, plain, serving)
    if choices.of_model(model) != choices.PRETRAINED:
        return ResolvedModel(model=model, reason=reason)
    choice = ResolvedModel(model=model, reason=reason, weights=(weights := hub.named(model)))
    if not serving or not (served := serving.provenance.locations.backbone) or served.name != weights.name:
        return choice
    if "@" not in str(settings.model):
        choice = choice.replace(weights=served)
    is_same = serving.card.recipe.get("train.preset") == settings.preset
    is_same &= serving.card.layout.get("shape") == list(layout.shape)
    return choice.replace(view=serving.card.view if is_same else None)


def _auto(model: str, reason: str, plain: str, serving: Version | None) -> tuple[str, str]:
    """The model and the reason. A work folder keeps its kind of model, so that a schedule keeps its latency."""
    if not serving:
        return model, reason
    origin = serving.provenance.locations  # one of the first release names its model in the recipe alone
    served = origin.backbone.name if origin.backbone else str(origin.recipe.get("train.model", ""))
    if choices.of_model(served) == choices.PRETRAINED:
        return served, f"version {serving.number} is built on it, and a work folder keeps its kind of model"
    if model != plain:
        reason = f"version {serving.number} is not pretrained, and a work folder keeps its kind of model"
        reason += f". This data suits --set train.model={model}"
    return plain, reason


def fetch(choice: ResolvedModel, plain: str = FAST) -> ResolvedModel:
    """The choice with its weights at hand. `plain` is much weaker, so only the user may settle for it."""
    try:
        return choice.replace(weights=backbones.identify(choice.weights)) if choice.weights else choice
    except hub.Unavailable as problem:
        advice = f"To train a much weaker model from scratch instead, set train.model={plain}."
        raise InputError(*problem.args, advice) from problem
