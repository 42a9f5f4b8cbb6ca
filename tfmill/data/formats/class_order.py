"""The order of the classes in data that lists them."""

from collections.abc import Collection, Iterable

from tfmill.base import text


def of(used: Collection[str], stated: Iterable[str]) -> list[str]:
    """Returns the classes that are used: first those that the data lists, in its order, and then the others by name.

    Example:
        >>> of({"ant", "bee", "wasp"}, stated=["wasp", "moth"])
        ['wasp', 'ant', 'bee']
    """
    ordered = dict.fromkeys([*stated, *sorted(used, key=text.natural_sort_key)])
    return [name for name in ordered if name in used]
