"""An image file's size and orientation from its header."""

from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import ExifTags, Image

from tfmill.data.formats import orientation
from tfmill.modalities.image import rasters


@pytest.mark.parametrize(("bigtiff", "byteorder"), [(False, "<"), (False, ">"), (True, "<")])
def test_a_tiff_of_many_bands_has_a_size_and_an_orientation(bigtiff, byteorder):
    turned = [(ExifTags.Base.Orientation.value, "H", 1, 6)]
    bands = np.zeros((20, 40, 13), np.uint16)
    options = {"photometric": "minisblack", "planarconfig": "contig", "bigtiff": bigtiff, "byteorder": byteorder}
    tifffile.imwrite("a.tif", bands, extratags=turned, **options)
    assert orientation.read_header("a.tif") == ((40, 20), 6)
    assert orientation.read_header(Path("a.tif").read_bytes()).upright_size == (20, 40)


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "jp2", "tga"])
def test_any_format_has_a_size(suffix):
    Image.new("RGB", (40, 20)).save(f"a.{suffix}")
    assert orientation.upright_size(f"a.{suffix}") == (40, 20)


@pytest.mark.parametrize("content", [b"", b"II*\0", b"no image"])
def test_a_damaged_file_has_no_size(content):
    assert orientation.read_header(content) == (None, orientation.UPRIGHT)


@pytest.mark.parametrize("turn", range(1, 9))
def test_a_box_turns_as_its_pixels_do(turn):
    stored = np.zeros((8, 8), bool)
    stored[1:3, 2:7] = True
    rows, columns = np.nonzero(rasters.upright(stored, turn))
    bounds = orientation.upright_bounds(np.array([2, 1, 7, 3]) / 8, turn)
    assert [8 * edge for edge in bounds] == [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
