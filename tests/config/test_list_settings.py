"""Lists as they are typed after --set."""

import pytest

import tfmill
from tfmill.pipelines import recipe_files


def _dropped(value):
    return tfmill.load_recipe(settings=recipe_files.parse_overrides([f"data.drop={value}"])).data.drop


@pytest.mark.parametrize(("value", "names"), [("7", ("7",)), ("0", ("0",)), ("7,8", ("7", "8")), ("false", ())])
def test_classes_that_are_numbers_can_be_listed(value, names):
    assert _dropped(value) == names


def test_true_is_not_a_list():
    with pytest.raises(tfmill.InputError, match=r"data\.drop"):
        _dropped("true")
