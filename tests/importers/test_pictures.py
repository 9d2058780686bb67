"""Pictures and arrays as people save them, whole and damaged."""

import zipfile

import numpy as np
import pytest
from PIL import Image

import twinshade as ts
from twinshade.importers.inputs import read_input

GREY = np.array([[0, 51, 102], [153, 204, 255]], np.uint8)


@pytest.mark.parametrize(
    ("name", "levels"),
    [
        ("bytes.png", GREY),
        ("deep.png", GREY * np.uint16(257)),
        ("deep.pgm", GREY * np.uint16(257)),
        ("unit.tif", GREY / np.float32(255)),
        ("bytes.tif", GREY.astype(np.float32)),
        ("integers.tif", GREY.astype(np.int32)),
        ("deep.tif", GREY * np.int32(257)),
        ("vast.tif", GREY * np.int32(2**20)),
    ],
)
def test_grey_of_any_depth(tmp_path, name, levels):
    Image.fromarray(levels).save(tmp_path / name)
    np.testing.assert_array_equal(ts.read_picture(tmp_path / name), np.dstack([GREY] * 3), strict=True)


def test_dark_16_bit_grey_stays_dark_unless_stretched(tmp_path):
    Image.fromarray(GREY * np.uint16(8)).save(path := tmp_path / "dark.png")
    np.testing.assert_array_equal(ts.read_picture(path, "L")[..., 0], GREY // 32)
    np.testing.assert_array_equal(ts.read_picture(path, "L", stretch=True)[..., 0], GREY)


def test_transparency_and_shrinking(tmp_path):
    Image.new("RGBA", (40, 20), (9, 9, 9, 0)).save(path := tmp_path / "clear.png")
    np.testing.assert_array_equal(ts.read_picture(path, within=10), np.full((5, 10, 3), 255))
    assert ts.read_picture(path, "RGBA")[0, 0].tolist() == [9, 9, 9, 0]


def test_what_is_no_picture_is_refused(tmp_path):
    Image.fromarray(GREY).save(path := tmp_path / "cut.png")
    path.write_bytes(path.read_bytes()[:45])
    for given in (path, tmp_path / "missing.png", tmp_path):
        with pytest.raises(ts.InputError, match="not a readable picture"):
            ts.read_picture(given)
    with pytest.raises(FileNotFoundError):
        ts.read_picture(tmp_path / "missing.png")
    with pytest.raises(ts.ArgumentError, match="mode"):
        ts.read_picture(path, "CMYK")


def test_an_archive_may_hold_more_than_arrays(tmp_path):
    np.savez(path := tmp_path / "x.npz", x=GREY)
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("__MACOSX/._x.npy", "notes")
    assert list(read_input(path, ts.TensorInfo("x"))) == ["x"]


def test_a_damaged_header_is_refused(tmp_path):
    np.save(path := tmp_path / "x.npy", GREY)
    path.write_bytes(path.read_bytes().replace(b"}", b"("))
    with pytest.raises(ts.InputError, match="not a readable NumPy file"):
        read_input(path, ts.TensorInfo("x"))
