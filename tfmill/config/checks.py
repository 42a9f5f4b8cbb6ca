"""The rules for single settings: a type that pydantic validates, and what a message calls it."""

import datetime
import math
import re
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import AfterValidator, BeforeValidator, Field, Strict, TypeAdapter
from pydantic.types import StrictBool, StrictFloat, StrictInt, StrictStr

from tfmill.base import limits
from tfmill.config import user_code


class Rule(NamedTuple):
    kind: Any
    expected: str

    def apply(self, value: object) -> Any:
        """The value to use. Raises ValueError if it breaks the rule."""
        return TypeAdapter(self.kind).validate_python(value)


def _such_that(holds: Any) -> AfterValidator:
    def check(value: object) -> object:
        if not holds(value):
            raise ValueError
        return value

    return AfterValidator(check)


def _listed(value: object) -> object:
    """One text with commas is easier to type after --set than a list."""
    return () if value is False or value in ("none", "") else value.split(",") if isinstance(value, str) else value


def _is_encoding(name: str) -> bool:
    try:
        return bool("a".encode(name))
    except LookupError:
        return False


def _has_group(expression: str) -> bool:
    try:
        return re.compile(expression).groups > 0
    except re.error:
        return False


_Date = Annotated[datetime.datetime, Strict()] | Annotated[datetime.date, Strict()]
_Text = Annotated[StrictStr | StrictInt | _Date, AfterValidator(str), _such_that(str.strip)]
_Plain = StrictStr | StrictBool | StrictInt | StrictFloat
_Stripped = Annotated[_Text, AfterValidator(str.strip)]
_Function = Annotated[StrictStr, _such_that(user_code.is_reference)]

text = Rule(_Text, "text")
texts = Rule(Annotated[tuple[_Stripped, ...], BeforeValidator(_listed)], "a list of names")
encoding = Rule(Annotated[_Text, _such_that(_is_encoding)], "a text encoding, such as cp1251, gbk or shift_jis")
expression = Rule(Annotated[StrictStr, _such_that(_has_group)], "a regular expression with a group in ( )")
flag = Rule(StrictBool, "true or false")
function = Rule(_Function, "file.py:function")
searched = Rule(_Plain | list[_Plain | list[_Plain]], "a list of values, or a range such as { min = 0.001, max = 0.1 }")
beam_option = Rule(_Plain | list[_Plain], "text, a number, true or false, or a list of those")


def integer(low: int, high: int = 2**31 - 1) -> Rule:
    return Rule(Annotated[StrictInt, Field(ge=low, le=high)], f"a whole number from {low} to {high:,}")


def number(low: float = -math.inf, high: float = math.inf) -> Rule:
    span = f" from {low:g}" * math.isfinite(low) + f" to {high:g}" * math.isfinite(high)
    return Rule(Annotated[StrictFloat, Field(ge=low, le=high, allow_inf_nan=False)], f"a number{span}")


def one_of(*options: str | int, **aliases: str) -> Rule:
    """In any letter case."""
    by_name = {str(option): option for option in options} | aliases
    spelt = BeforeValidator(lambda value: by_name.get(str(value).strip().lower()))
    return Rule(Annotated[Literal[options], spelt], "one of " + ", ".join(map(str, options)))


def set_of(kind: Any, expected: str) -> Rule:
    distinct = AfterValidator(lambda values: tuple(dict.fromkeys(values)))
    return Rule(Annotated[tuple[kind, ...], BeforeValidator(_listed), distinct], expected)


def some_of(*options: str) -> Rule:
    return set_of(one_of(*options).kind, "a list of " + ", ".join(options))


def pattern(expression: str, expected: str) -> Rule:
    return Rule(Annotated[StrictStr, Field(pattern=f"^(?:{expression})$")], expected)


def or_function(rule: Rule) -> Rule:
    return Rule(rule.kind | _Function, f"{rule.expected}, or file.py:function")


names = set_of(Annotated[_Stripped, AfterValidator(str.lower)], "a list of names")
_Side = Annotated[StrictInt, Field(ge=1, le=limits.IMAGE_SIZE)]
image_size = Rule(
    tuple[_Side, _Side] | Annotated[_Side, AfterValidator(lambda side: (side, side))],
    f"one side, or [height, width], from 1 to {limits.IMAGE_SIZE} pixels",
)
_Sizes = Annotated[tuple[Annotated[StrictInt, Field(ge=1)], ...], Field(min_length=2, max_length=3)]
shape = Rule(_Sizes, "[height, width] or [height, width, channels]")
