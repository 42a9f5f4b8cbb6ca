"""The names that a task offers to a recipe, and the check of a recipe against them."""

import itertools
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from tfmill.base import InputError, did_you_mean
from tfmill.config import user_code

if TYPE_CHECKING:
    from tfmill.config.recipe import Recipe

# Placeholders. In a list of choices, each stands for a whole kind of value, and it reads well in a message.
FUNCTION = "file.py:function"
PRETRAINED = "a pretrained model's address or folder"
KERAS_LOSS = "a Keras loss's name"

# Keras takes seconds to import, so its names are listed. A test holds them equal to its own, less CTC.
OPTIMIZERS = """
    adadelta adafactor adagrad adam adamax adamw ftrl lamb lion muon nadam rmsprop schedulefreeadamw sgd""".split()
KERAS_LOSSES = """
    BCE BinaryCrossentropy BinaryFocalCrossentropy CategoricalCrossentropy CategoricalFocalCrossentropy
    CategoricalHinge Circle CosineSimilarity Dice Hinge Huber KLD KLDivergence LogCosh MAE MAPE MSE MSLE
    MeanAbsoluteError MeanAbsolutePercentageError MeanSquaredError MeanSquaredLogarithmicError Poisson
    SparseCategoricalCrossentropy SquaredHinge Tversky bce binary_crossentropy binary_focal_crossentropy
    categorical_crossentropy categorical_focal_crossentropy categorical_hinge circle cosine_similarity dice hinge
    huber kl_divergence kld log_cosh mae mape mean_absolute_error mean_absolute_percentage_error mean_squared_error
    mean_squared_logarithmic_error mse msle poisson sparse_categorical_crossentropy squared_hinge tversky""".split()
CALLBACKS = ("early_stopping", "reduce_on_plateau")


def model_choice(model: str) -> str:
    """Returns what a value of train.model means: FUNCTION, PRETRAINED, a built-in model's name, or "" for auto."""
    if model.lower() == "auto":
        return ""
    if user_code.is_reference(model):
        return FUNCTION
    if "/" in model:
        return PRETRAINED
    return model.lower()


class Choices(NamedTuple):
    """The names that a recipe may use with one task.

    Recipes are checked against them before any data is read, so a misspelt name is refused at once. A list may hold
    the placeholders `FUNCTION` (a function of the user's), `PRETRAINED` (a pretrained model) and `KERAS_LOSS` (any
    loss that Keras knows by name).

    Attributes:
        metrics: What `gate.metric`, `gate.min` and `gate.max` may name. A name that ends in a dot, such as "recall.",
            stands for one metric for each class.
        models: The values of `train.model`, besides "auto".
        losses: The values of `train.loss`.
        augmentations: The values of `train.augment`.
        convertible: The models that `export.formats` can convert.
        unbounded: The metrics that are not fractions. For the others, a bound of 10 or more is taken for a percentage
            and refused.

    Example:
        >>> choices = Choices(metrics=["mae"], models=["linear", FUNCTION], losses=[KERAS_LOSS], unbounded=["mae"])
    """

    metrics: Sequence[str]
    models: Sequence[str]
    losses: Sequence[str] = ()
    augmentations: Sequence[str] = ()
    convertible: Sequence[str] = ()
    unbounded: Sequence[str] = ()

    @classmethod
    def union(cls, each: Iterable["Choices"]) -> "Choices":
        """Returns all that any of these tasks offers, for checking a recipe before the data has shown its task."""
        names_by_field = (itertools.chain(*lists) for lists in zip(*each, strict=True))
        return cls(*(list(dict.fromkeys(names)) for names in names_by_field))

    def check(self, recipe: "Recipe", scope: str = "") -> None:
        """Checks the names in a recipe's training settings, search space and gate.

        Args:
            recipe: The recipe to check.
            scope: Words for the error message that follow the key, such as " for regression".

        Raises:
            InputError: If the recipe uses a name that is not offered.
        """
        for variant in recipe.variants():
            self.check_training(variant, scope)
        recipe.gate.check_names(self.metrics, self.unbounded)

    def check_training(self, recipe: "Recipe", scope: str) -> None:
        """Does what `check` does for the `train` keys alone, and checks that the model suits `export.formats`."""
        train = recipe.train
        _check_values(f"train.model{scope}", [train.model_choice], [*self.models, "auto"])
        _check_values(f"train.optimizer{scope}", [(train.optimizer or "").lower()], [*OPTIMIZERS, FUNCTION])
        _check_values(f"train.loss{scope}", [train.loss], self.losses)
        _check_values(f"train.augment{scope}", train.augment or (), self.augmentations)
        _check_values(f"train.callbacks{scope}", train.callbacks, [*CALLBACKS, FUNCTION])

        is_convertible = self.convertible and train.model_choice in ("", *self.convertible)
        if recipe.export.formats and not is_convertible:
            model = f"The model {train.model}" if self.convertible else f"A model{scope}"
            advice = "Take it out of export.formats."
            raise InputError(f"{model} cannot be converted to {recipe.export.formats[0]} in a run. {advice}")


def _check_values(key: str, values: Iterable[str | None], offered: Sequence[str]) -> None:
    known = [*offered, *KERAS_LOSSES] if KERAS_LOSS in offered else offered
    for value in filter(None, values):
        choice = FUNCTION if user_code.is_reference(value) else value
        if choice not in known:
            listed = ", ".join(offered) or "nothing"
            raise InputError(f"{key} takes {listed}; not {value!r}.{did_you_mean(value, known)}")
