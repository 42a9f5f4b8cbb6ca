"""The rules of every type that is stored as JSON."""

import json
from pathlib import Path
from typing import ClassVar

import pytest

from tests.making import put
from tfmill import InputError
from tfmill.store.stored import Stored


class Author(Stored):
    name: str


class Note(Stored):
    FORMAT: ClassVar = 1

    text: str
    author: Author | None = None


def test_replace_refuses_a_misspelt_field_and_names_the_right_one():
    with pytest.raises(TypeError, match=r"'txet'.*text"):
        Note(text="a").replace(txet="b")


def test_constructors_refuse_a_misspelt_field():
    with pytest.raises(TypeError, match="'auther'"):
        Note(text="a", auther=None)
    with pytest.raises(TypeError, match="'auther'"):
        Note.part_of(Note(text="a"), auther=None)


def test_an_open_ended_type_takes_any_key():
    class Facts(Stored):
        OPEN_ENDED: ClassVar = True

    assert Facts(width=1).replace(height=2).to_dict() == {"width": 1, "height": 2}


def test_unknown_keys_in_a_file_survive_a_change_at_any_depth():
    document = {"format": 1, "text": "a", "later": [1], "author": {"name": "b", "born": 2}}
    file = put("note.json", json.dumps(document))
    Note.read(file).replace(text="changed").write(file)
    assert json.loads(file.read_text()) == document | {"text": "changed"}


def test_a_field_that_was_never_set_stays_out_of_the_file():
    Note(text="a").write(Path("note.json"))
    assert json.loads(Path("note.json").read_text()) == {"text": "a", "format": 1}


def test_a_newer_format_is_refused():
    with pytest.raises(InputError, match=r"format 2.*Upgrade tfmill"):
        Note.read(put("note.json", '{"format": 2, "text": "a"}'))


def test_a_damaged_file_is_refused_with_the_name_of_the_field():
    with pytest.raises(InputError, match=r"damaged.*author\.name"):
        Note.read(put("note.json", '{"format": 1, "text": "a", "author": {}}'))


def test_part_of_takes_each_field_from_the_first_source_that_has_it():
    class Letter(Note):
        stamp: int

    letter = Letter(text="first", author=Author(name="a"), stamp=1)
    note = Note.part_of(None, letter, Note(text="second"), author=None)
    assert note.to_dict() == {"text": "first", "author": None}
