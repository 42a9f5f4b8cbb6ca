"""Archives read as their folders do, and unsafe or damaged ones are refused."""

import io
import shutil
import tarfile
import zipfile
from pathlib import Path

import pytest

from tests.making import class_folders, converted, encoded, noise, put, snapshot
from tfmill import InputError
from tfmill.io import archives


@pytest.mark.parametrize("format", ["zip", "gztar", "tar", "xztar"])
@pytest.mark.parametrize("wrapped", [False, True])
def test_an_archive_gives_the_folders_records(format, wrapped):
    data = class_folders("My Data", counts=[("train", 3), ("test", 1)])
    put(data / "train/Ünï 猫/a b.png", noise(0, (12, 12, 3)))
    converted(data, "plain")
    converted(shutil.make_archive("packed", format, *((".", data.name) if wrapped else (data,))), "unpacked")
    assert snapshot("unpacked") == snapshot("plain")


def test_zips_from_macos_and_windows_keep_their_names():
    with zipfile.ZipFile("a.zip", "w") as archive:
        for name in ("d/XXX/a.png", "d\\dog\\b.png", "__MACOSX/d/._a.png"):
            archive.writestr(name, encoded(noise(0)))
    put("a.zip", Path("a.zip").read_bytes().replace(b"XXX", "猫".encode()))
    assert converted("a.zip")[0]["classes"] == ["dog", "猫"]


@pytest.mark.parametrize(("name", "link"), [("../../../escaped.png", ""), ("{}/escaped.png", ""), ("a/l", "{}")])
def test_members_cannot_land_outside(name, link, tmp_path):
    with tarfile.open("a.tar", "w") as archive:
        member = tarfile.TarInfo(name.format(tmp_path))
        if link:
            member.type = tarfile.SYMTYPE
            member.linkname = link.format(tmp_path)
        archive.addfile(member, io.BytesIO())
        archive.addfile(tarfile.TarInfo("a/l/escaped.png"), io.BytesIO())
    with pytest.raises(InputError, match="outside its folder"):
        converted("a.tar")
    assert not list(tmp_path.rglob("escaped.png"))


@pytest.mark.parametrize("format", ["zip", "gztar"])
def test_expansion_past_the_limit_is_refused(format, monkeypatch):
    monkeypatch.setattr("tfmill.base.limits.ARCHIVE_FREE_BYTES", 2**20)
    put("data/a/zeros.png", bytes(2**22))
    with pytest.raises(InputError, match="more than 200 times its size"):
        converted(shutil.make_archive("bomb", format, "data"))


@pytest.mark.parametrize(("format", "keep"), [("zip", 9000), ("gztar", 9000), ("gztar", -4), ("tar", 512 * 20)])
def test_a_cut_archive_is_refused_not_half_read(format, keep):
    file = Path(shutil.make_archive("cut", format, class_folders("data", counts=[("", 12)])))
    put(file, file.read_bytes()[:keep])
    with pytest.raises(InputError, match="damaged or cut short"):
        converted(file)


@pytest.mark.filterwarnings("ignore:Duplicate name")
@pytest.mark.parametrize("second", ["a/1.png", "a\\1.png", "./a/1.png"])
def test_two_different_files_of_one_name_are_refused(second):
    with zipfile.ZipFile("twice.zip", "w") as archive:
        archive.writestr("a/1.png", b"one")
        archive.writestr(second, b"one")
    archives.unpack(Path("twice.zip"), Path("same"))
    assert Path("same/a/1.png").read_bytes() == b"one"
    with zipfile.ZipFile("twice.zip", "a") as archive:
        archive.writestr(second, b"two")
    with pytest.raises(InputError, match="two different files called"):
        archives.unpack(Path("twice.zip"), Path("different"))
