"""Reads one Parquet file: its values at once, and a column of embedded files only when that has been chosen.

Parquet cannot give one row without decoding its neighbours, and items are read in shuffled order. So the chosen column
is streamed once into a scratch file, in which each item is a range of bytes.
"""

import contextlib
import functools
import io
import urllib.parse
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import xxhash
from pyarrow import parquet

from tfmill.base import InputError, Unreadable, events, text
from tfmill.data.formats import file_names
from tfmill.data.formats.base import IMAGE, SOUND, Data, Tree
from tfmill.data.formats.packed import fields, hf_features, objects, shards
from tfmill.data.formats.packed.shards import Blob, Example, Shard
from tfmill.data.formats.tables.finder import FileFinder
from tfmill.io import files
from tfmill.modalities.audio import audio_codec
from tfmill.modalities.image import image_codec

_PROBED_ROWS = 8
_MEDIA_BATCH_ROWS = 32
_VALUE_BATCH_ROWS = 4096
_BUFFER_BYTES = 2**20  # without a buffer, Arrow loads a row group's whole column


class Layout(NamedTuple):
    """What a file's schema and first rows show."""

    schema: pa.Schema
    row_count: int
    media: dict[str, str]  # IMAGE or SOUND, by column
    class_names: dict[str, list[str]]
    texts: list[list[str]]  # those in each of the first rows
    has_only_paths: bool  # whether its images or audio were not embedded, and lie in files


def layout_of(tree: Tree, name: str) -> Layout:
    """Looks at the schema and the first rows of a file in the tree.

    Raises:
        InputError: If the file is damaged.
    """
    return tree.once((__name__, name), lambda: _probe(tree, name))


def names_loose_files(layout: Layout, tree: Tree) -> bool:
    """Returns whether the file is a table of the tree's own images or audio, whatever previews it embeds."""
    finder = FileFinder(tree, filter(shards.media_kind, tree.names))
    return 2 * sum(any(map(finder.is_file_name, texts)) for texts in layout.texts) > len(layout.texts)


def linked_paths(tree: Tree, name: str) -> list[str] | None:
    """Returns the paths of images and audio that were not embedded, or None if the file is a plain table.

    Raises:
        InputError: If the file is damaged.
    """
    layout = layout_of(tree, name)
    if not layout.media:
        return None
    columns = [
        f"{title}.path" for title in layout.media if layout.has_only_paths and _has_member(layout, title, "path")
    ]
    return [_path(cell) for row in _rows(tree, name, columns, layout.row_count) for cell in row.values()]


def read(tree: Tree, name: str, data: Data, scratch: Path) -> Shard:
    """Reads a file's values. Its images and audio are left for `Shard.locate`.

    Raises:
        InputError: If the file is damaged.
    """
    layout = layout_of(tree, name)
    titles = [column for field in layout.schema for column in _value_columns(field, "", layout, data)]
    path_column = next((f"{title}.path" for title in layout.media if _has_member(layout, title, "path")), "")
    partitions = _partitions(name)
    shown = text.normalize_name(name)
    examples = []
    for number, row in enumerate(_rows(tree, name, [*titles, *filter(None, [path_column])], layout.row_count)):
        values = partitions | fields.flattened(row)
        file_name = file_names.base_name((values.pop(path_column, "") or "").replace("\\", "/"))
        examples.append(Example(f"{shown}#{number}/{text.normalize_name(file_name)}".rstrip("/"), values))
    locate = functools.cache(functools.partial(_copy_column, tree, name, scratch))
    return Shard(name, examples, layout.media, locate, layout.class_names)


@contextlib.contextmanager
def _opened(tree: Tree, name: str) -> Iterator[parquet.ParquetFile]:
    try:
        with files.open_binary(tree.file(name)) as stream:
            yield parquet.ParquetFile(stream, buffer_size=_BUFFER_BYTES)
    except (pa.ArrowException, OSError, ValueError) as error:
        advice = "Download or copy it again. A clone of a repository needs `git lfs pull`."
        raise InputError(f"Cannot read {tree.file(name)}: {str(error).strip().rstrip('.')}. {advice}") from error


def _batches(tree: Tree, name: str, columns: Sequence[str], size: int) -> Iterator[list[dict[str, Any]]]:
    with _opened(tree, name) as file:
        for group in range(file.num_row_groups):  # a reader of several groups keeps buffers for each
            for batch in file.iter_batches(size, [group], columns, use_threads=False):
                yield batch.to_pylist()


def _rows(tree: Tree, name: str, columns: Sequence[str], row_count: int) -> Iterator[dict[str, Any]]:
    if not columns:
        yield from ({} for _ in range(row_count))
        return
    for batch in _batches(tree, name, columns, _VALUE_BATCH_ROWS):
        yield from batch


def _probe(tree: Tree, name: str) -> Layout:
    with _opened(tree, name) as file:
        schema = file.schema_arrow
        row_count = file.metadata.num_rows
        declared = hf_features.parse(schema.metadata)
    embedding = [field.name for field in schema if _may_embed_files(field.type)]
    strings = [field.name for field in schema if _is_string(field.type)]
    rows = next(_batches(tree, name, embedding + strings, _PROBED_ROWS), []) if embedding else []
    kinds = {title: declared.media.get(title) or _kind_of([row[title] for row in rows]) for title in embedding}
    media = {title: kind for title, kind in kinds.items() if kind}
    texts = [[row[title] for title in strings if row[title]] for row in rows]
    has_only_paths = not any(_content(row[title]) for row in rows for title in media)
    return Layout(schema, row_count, media, declared.class_names, texts, has_only_paths)


def _is_string(kind: pa.DataType) -> bool:
    return bool(pa.types.is_string(kind) or pa.types.is_large_string(kind))


def _is_binary(kind: pa.DataType) -> bool:
    return "binary" in str(kind) and not pa.types.is_nested(kind)


def _may_embed_files(kind: pa.DataType) -> bool:
    members = {member.name for member in kind} if pa.types.is_struct(kind) else set()
    return _is_binary(kind) or "bytes" in members or {"array", "sampling_rate"} <= members


def _has_member(layout: Layout, title: str, member: str) -> bool:
    kind = layout.schema.field(title).type
    return bool(pa.types.is_struct(kind) and kind.get_field_index(member) >= 0)


def _content(cell: Any) -> bytes:
    """Returns the embedded file. Audio that was stored as decoded samples becomes a WAV file."""
    match cell:
        case (bytes() as content) | {"bytes": bytes() as content}:
            return content
        case {"array": list() as samples, "sampling_rate": int() as rate} if rate > 0:
            import soundfile

            stream = io.BytesIO()
            soundfile.write(stream, np.array(samples, np.float32).T, rate, "FLOAT", format="WAV")
            return stream.getvalue()
    return b""


def _path(cell: Any) -> str:
    return str(cell.get("path") or "") if isinstance(cell, dict) else ""


def _kind_of(cells: Sequence[Any]) -> str:
    """Tells images from audio and from other bytes, in a column whose type is not declared."""
    for cell in cells:
        if kind := shards.media_kind(_path(cell)):
            return kind
        with contextlib.suppress(Unreadable):
            image_codec.decode(_content(cell))
            return IMAGE
        with contextlib.suppress(Unreadable):
            audio_codec.decode(_content(cell))
            return SOUND
    return ""


def _value_columns(field: pa.Field, prefix: str, layout: Layout, data: Data) -> Iterator[str]:
    """Yields what may be a label or an extra column. Lists of numbers, such as embeddings, would fill the memory."""
    title = prefix + field.name
    if title in layout.media:
        return
    if pa.types.is_struct(field.type):
        for member in field.type:
            yield from _value_columns(member, f"{title}.", layout, data)
    elif "binary" in str(field.type):
        return
    elif not pa.types.is_nested(field.type) or _may_be_label_list(field, title, layout, data):
        yield title


def _may_be_label_list(field: pa.Field, title: str, layout: Layout, data: Data) -> bool:
    element = getattr(field.type, "value_type", pa.null())
    if pa.types.is_struct(element):
        return any(objects.is_box_title(member.name) for member in element)
    is_named = fields.is_label_title(title) or fields.is_called(title, data.label) or objects.needs(title)
    return is_named or title in layout.class_names or _is_string(element)


def _partitions(name: str) -> dict[str, Any]:
    """Returns the columns that Spark and Arrow move into folders' names, such as label=cat."""
    parts = [urllib.parse.unquote(folder).partition("=") for folder in file_names.folders_of(name)]
    return {title: None if value == "__HIVE_DEFAULT_PARTITION__" else value for title, sign, value in parts if sign}


def _copy_column(tree: Tree, name: str, scratch: Path, title: str) -> list[Blob | None]:
    copy = scratch / f"column-{xxhash.xxh3_64_hexdigest(ascii((name, title)).encode())}"
    copy.parent.mkdir(parents=True, exist_ok=True)
    location = str(copy)
    blobs: list[Blob | None] = []
    paths = {}
    progress = events.listener().progress(f"Reading {text.normalize_name(name)}", layout_of(tree, name).row_count)
    with copy.open("wb") as writer, progress as advance:
        for batch in _batches(tree, name, [title], _MEDIA_BATCH_ROWS):
            for row in batch:
                content = _content(row[title])
                if not content and _path(row[title]):
                    paths[len(blobs)] = _path(row[title])
                blobs.append(Blob(location, writer.tell(), len(content)) if content else None)
                writer.write(content)
            advance(len(batch))
    for number, blob in zip(paths, _whole_files(tree, name, list(paths.values())), strict=True):
        blobs[number] = blob
    return blobs


def _whole_files(tree: Tree, name: str, paths: Sequence[str]) -> list[Blob | None]:
    """Finds the files of rows that have a path and no bytes."""
    if not paths:
        return []
    finder = FileFinder(tree, filter(shards.media_kind, tree.names))
    found = finder.resolve(paths, name, shards.roles_of([name])[name]).unambiguous()
    return [Blob(tree.file(file), 0, 0) if file else None for file in found]
