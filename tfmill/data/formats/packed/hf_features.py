"""The types that Hugging Face's `datasets` writes into a Parquet file's schema, under the key `huggingface`."""

import json
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from tfmill.base import text
from tfmill.data.formats.base import IMAGE, SOUND

_MEDIA_BY_TYPE = {"Image": IMAGE, "Audio": SOUND}


class Features(NamedTuple):
    """What a schema declares, by title. The title of a nested field has dots, as in `objects.category`."""

    media: dict[str, str]  # IMAGE or SOUND
    class_names: dict[str, list[str]]


def parse(metadata: Mapping[bytes, bytes] | None) -> Features:
    """Reads the metadata of an Arrow schema. That of another writer declares nothing.

    Raises:
        ValueError: If the entry is not a JSON object.
    """
    entry = json.loads((metadata or {}).get(b"huggingface", b"{}"))
    features = Features({}, {})
    match entry:
        case {"info": {"features": dict() as columns}}:
            for title, leaf in _leaves(columns, ""):
                if leaf["_type"] in _MEDIA_BY_TYPE:
                    features.media[title] = _MEDIA_BY_TYPE[leaf["_type"]]
                elif leaf["_type"] == "ClassLabel":
                    features.class_names[title] = _class_names(leaf)
    return features


def _leaves(feature: object, title: str) -> Iterator[tuple[str, dict[str, Any]]]:
    """A list is `[feature]` or a Sequence before version 4 of `datasets`, and a List or a LargeList since."""
    match feature:
        case [element] | {"_type": str(), "feature": element}:
            yield from _leaves(element, title)
        case {"_type": str()} if isinstance(feature, dict):
            yield title, feature
        case dict():
            for key, member in feature.items():
                yield from _leaves(member, f"{title}.{key}" if title else key)


def _class_names(leaf: dict[str, Any]) -> list[str]:
    names = leaf.get("names") or range(leaf.get("num_classes") or 0)
    return [text.normalize_name(str(name)).strip() for name in names]
