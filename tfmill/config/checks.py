"""The rules for single settings: a type that pydantic validates, and what an error message calls it."""

import datetime
import math
import re
from collections.abc import Callable
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import AfterValidator, BeforeValidator, Field, Strict, TypeAdapter
from pydantic.types import StrictBool, StrictFloat, StrictInt, StrictStr

from tfmill.base import limits
from tfmill.config import user_code


class Rule(NamedTuple):
    """What one setting may hold.

    Attributes:
        annotation: The type that pydantic validates a value against.
        expected: Words that complete "KEY must be ...".
    """

    annotation: Any
    expected: str

    def apply(self, value: object) -> Any:
        """Returns the value in its normal form.

        Raises:
            ValueError: If the value breaks the rule.
        """
        return TypeAdapter(self.annotation).validate_python(value)


def _such_that(predicate: Callable[[Any], object]) -> AfterValidator:
    def check(value: object) -> object:
        if not predicate(value):
            raise ValueError
        return value

    return AfterValidator(check)


def _as_list(value: object) -> object:
    """Takes "a,b" for a list, as that is easier to type after --set, and false or "none" for an empty one."""
    if value is False or value in ("none", ""):
        return ()
    if isinstance(value, int):  # --set reads data.drop=7 as a number
        return (value,)
    return value.split(",") if isinstance(value, str) else value


def _is_encoding(name: str) -> bool:
    try:
        return bool("a".encode(name))
    except LookupError:
        return False


def _has_capture_group(expression: str) -> bool:
    try:
        return re.compile(expression).groups > 0
    except re.error:
        return False


# TOML reads a bare 7 or 2024-01-31 as a number or a date, where the user meant a name.
_Date = Annotated[datetime.datetime, Strict()] | Annotated[datetime.date, Strict()]
_Text = Annotated[StrictStr | StrictInt | _Date, AfterValidator(str), _such_that(str.strip)]
_StrippedText = Annotated[_Text, AfterValidator(str.strip)]
_Scalar = StrictStr | StrictBool | StrictInt | StrictFloat
_Finite = Annotated[StrictFloat, Field(allow_inf_nan=False)]
_Ascending = Annotated[
    tuple[_Finite, ...], Field(min_length=2), _such_that(lambda values: list(values) == sorted(set(values)))
]
_Function = Annotated[StrictStr, _such_that(user_code.is_reference)]
_Side = Annotated[StrictInt, Field(ge=1, le=limits.STORED_IMAGE_SIDE)]
_Square = Annotated[_Side, AfterValidator(lambda side: (side, side))]
_Shape = Annotated[tuple[Annotated[StrictInt, Field(ge=1)], ...], Field(min_length=2, max_length=3)]


def integer(low: int, high: int = 2**31 - 1) -> Rule:
    """A whole number within these bounds, which are included."""
    return Rule(Annotated[StrictInt, Field(ge=low, le=high)], f"a whole number from {low} to {high:,}")


def number(low: float = -math.inf, high: float = math.inf) -> Rule:
    """A finite number within these bounds, which are included."""
    expected = "a number"
    if math.isfinite(low):
        expected += f" from {low:g}"
    if math.isfinite(high):
        expected += f" to {high:g}"
    return Rule(Annotated[StrictFloat, Field(ge=low, le=high, allow_inf_nan=False)], expected)


def one_of(*options: str | int, **aliases: str) -> Rule:
    """One of the options, or an alias for one, in any letter case."""
    by_name = {str(option): option for option in options} | aliases
    normalize = BeforeValidator(lambda value: by_name.get(str(value).strip().lower()))
    return Rule(Annotated[Literal[options], normalize], "one of " + ", ".join(map(str, options)))


def set_of(annotation: Any, expected: str) -> Rule:
    """A list of values of one type, from which repeats are dropped."""
    drop_repeats = AfterValidator(lambda values: tuple(dict.fromkeys(values)))
    return Rule(Annotated[tuple[annotation, ...], BeforeValidator(_as_list), drop_repeats], expected)


def subset_of(*options: str) -> Rule:
    """A list of any of the options."""
    return set_of(one_of(*options).annotation, "a list of " + ", ".join(options))


def pattern(expression: str, expected: str) -> Rule:
    """Text that matches a regular expression in full."""
    return Rule(Annotated[StrictStr, Field(pattern=f"^(?:{expression})$")], expected)


def or_function(rule: Rule) -> Rule:
    """What `rule` allows, or a function of the user's."""
    return Rule(rule.annotation | _Function, f"{rule.expected}, or file.py:function")


text = Rule(_Text, "text")
texts = Rule(Annotated[tuple[_StrippedText, ...], BeforeValidator(_as_list)], "a list of names")
lowercase_names = set_of(Annotated[_StrippedText, AfterValidator(str.lower)], "a list of names")
encoding = Rule(Annotated[_Text, _such_that(_is_encoding)], "a text encoding, such as cp1251, gbk or shift_jis")
expression = Rule(Annotated[StrictStr, _such_that(_has_capture_group)], "a regular expression with a group in ( )")
flag = Rule(StrictBool, "true or false")
function = Rule(_Function, "file.py:function")
search_values = Rule(
    _Scalar | list[_Scalar | list[_Scalar]], "a list of values, or a range such as { min = 0.001, max = 0.1 }"
)
beam_option = Rule(_Scalar | list[_Scalar], "text, a number, true or false, or a list of those")
image_size = Rule(
    tuple[_Side, _Side] | _Square, f"one side, or [height, width], from 1 to {limits.STORED_IMAGE_SIDE} pixels"
)
shape = Rule(_Shape, "[height, width] or [height, width, channels]")
value_range = Rule(
    _Ascending | Annotated[tuple[_Ascending, ...], Field(min_length=1)],
    "ascending numbers, such as [low, high], or a list of those for each band",
)
