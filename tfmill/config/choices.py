"""The names that a task offers to a recipe, and the check of a recipe against them."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from tfmill.base import InputError, nearest
from tfmill.config import user_code

if TYPE_CHECKING:
    from tfmill.config.recipe import Recipe

# Each stands for a whole kind of value, and reads well in a message.
FUNCTION, PRETRAINED, KERAS_LOSS = "file.py:function", "a pretrained model's address or folder", "a Keras loss's name"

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


def of_model(value: str) -> str:
    """What a value of train.model means: FUNCTION, PRETRAINED, a built-in model's name, or nothing for auto."""
    if value.lower() == "auto":
        return ""
    return FUNCTION if user_code.is_reference(value) else PRETRAINED if "/" in value else value.lower()


class Choices(NamedTuple):
    metrics: Sequence[str]  # a name that ends in a dot stands for all that begin with it
    models: Sequence[str]
    losses: Sequence[str] = ()
    augmentations: Sequence[str] = ()
    convertible: Sequence[str] = ()  # the models that export.formats applies to
    unbounded: Sequence[str] = ()  # the metrics that are no shares

    @classmethod
    def union(cls, each: Iterable["Choices"]) -> "Choices":
        """For the time before the data has shown its task."""
        return cls(*(list(dict.fromkeys(name for one in field for name in one)) for field in zip(*each, strict=True)))

    def check(self, recipe: "Recipe", scope: str = "") -> None:
        for variant in recipe.variants():
            self.check_training(variant, scope)
        recipe.gate.check_names(self.metrics, self.unbounded)

    def check_training(self, recipe: "Recipe", scope: str) -> None:
        train = recipe.train
        for key, values, offered in (
            ("model", [train.model_choice], [*self.models, "auto"]),
            ("optimizer", [(train.optimizer or "").lower()], [*OPTIMIZERS, FUNCTION]),
            ("loss", [train.loss], self.losses),
            ("augment", train.augment or (), self.augmentations),
            ("callbacks", train.callbacks, [*CALLBACKS, FUNCTION]),
        ):
            known = [*offered, *KERAS_LOSSES * (KERAS_LOSS in offered)]
            for value in filter(None, values):
                if (FUNCTION if user_code.is_reference(value) else value) not in known:
                    listed = ", ".join(offered) or "nothing"
                    raise InputError(f"train.{key}{scope} takes {listed}; not {value!r}.{nearest(value, known)}")
        if recipe.export.formats and (not self.convertible or train.model_choice not in ("", *self.convertible)):
            what = f"The model {train.model}" if self.convertible else f"A model{scope}"
            advice = "Take it out of export.formats."
            raise InputError(f"{what} cannot be converted to {recipe.export.formats[0]} in a run. {advice}")
