import pytest

from tfmill.config.settings import Train
from tfmill.modalities.image import flipping
from tfmill.modalities.image.flipping import HORIZONTAL, VERTICAL

BOTH = {HORIZONTAL, VERTICAL}


@pytest.mark.parametrize(
    ("settings", "axes", "refused"),
    [
        (Train(), set(), BOTH),
        (Train(flip=True), {HORIZONTAL}, {VERTICAL}),
        (Train(flip=False), set(), set()),
        (Train(augment=("flip", "flip_vertical")), BOTH, set()),
    ],
)
def test_the_data_overrules_a_models_flips_and_never_the_recipes(settings, axes, refused):
    assert flipping.choose(settings, BOTH, unsafe_axes=lambda: BOTH) == (axes, refused)
