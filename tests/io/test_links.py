"""Files that share their bytes through hard links."""

import errno
import os
from pathlib import Path

import pytest

from tests.making import put
from tfmill.io import files

FIRST = Path("first")
SECOND = Path("second")


@pytest.fixture
def without_links(monkeypatch):
    def refuse(*paths):
        raise OSError(errno.EPERM, "Operation not permitted")

    monkeypatch.setattr(os, "link", refuse)


def test_a_link_replaces_its_target_and_never_writes_through_it():
    put("first", b"one")
    put("other", b"two")
    files.link(FIRST, SECOND)
    files.link(FIRST, SECOND)
    assert SECOND.samefile(FIRST)
    files.link(Path("other"), SECOND)
    assert (FIRST.read_bytes(), SECOND.read_bytes(), list(Path().glob(".second*"))) == (b"one", b"two", [])


@pytest.mark.parametrize(
    ("content", "mode", "is_linked"), [(b"one", 0o644, True), (b"onf", 0o644, False), (b"one", 0o600, False)]
)
def test_only_equal_files_with_equal_permissions_become_one(content, mode, is_linked):
    put("first", b"one")
    put("second", content)
    FIRST.chmod(0o644)
    SECOND.chmod(mode)
    assert files.link_if_equal(FIRST, SECOND) == SECOND.samefile(FIRST) == is_linked
    assert SECOND.read_bytes() == content


def test_a_file_system_without_links_gets_copies(without_links):
    put("first", b"one")
    files.link(FIRST, SECOND)
    assert not files.link_if_equal(FIRST, SECOND)
    assert SECOND.read_bytes() == b"one"


def test_a_bucket_gets_copies():
    put("first", b"one")
    target = files.path("memory://bucket/links/second")
    files.link(FIRST, target)
    assert not files.link_if_equal(FIRST, target)
    assert target.read_bytes() == b"one"
