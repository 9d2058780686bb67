"""Pictures and arrays as people save them, whole and damaged."""

import struct
import zipfile
import zlib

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


def write_tiff(path, levels, bits, photometric, sample_format=1):
    data = packed(levels, bits).tobytes() if bits < 16 else levels.tobytes()
    height, width = levels.shape
    tags = {256: width, 257: height, 258: bits, 262: photometric, 273: 8, 278: height, 279: len(data)}
    entries = [struct.pack("<HHIHH", tag, 3, 1, value, 0) for tag, value in (tags | {339: sample_format}).items()]
    directory = struct.pack("<H", len(entries)) + b"".join(entries) + bytes(4)
    path.write_bytes(b"II*\0" + struct.pack("<I", 8 + len(data)) + data + directory)
    return path


def packed(samples, bits):
    """Rows of bytes, with the highest bit first."""
    digits = np.asarray(samples, np.uint16)[..., None] >> np.arange(bits)[::-1] & 1
    return np.packbits(digits.reshape(len(digits), -1), axis=1)


@pytest.mark.parametrize(
    ("levels", "bits", "photometric", "sample_format"),
    [
        (255 - GREY, 8, 0, 1),
        ((255 - GREY) * np.uint16(257), 16, 0, 1),
        (1 - GREY / np.float32(255), 32, 0, 3),
        (GREY // 51 * np.uint16(819), 12, 1, 1),
        (GREY * np.uint32(0x01010101), 32, 1, 1),
    ],
)
def test_a_tiff_says_what_its_levels_mean(tmp_path, levels, bits, photometric, sample_format):
    path = write_tiff(tmp_path / "scan.tif", levels, bits, photometric, sample_format)
    np.testing.assert_array_equal(ts.read_picture(path, "L")[..., 0], GREY)


def test_a_dark_negative_is_stretched_as_it_is_shown(tmp_path):
    path = write_tiff(tmp_path / "scan.tif", 65535 - GREY * np.uint16(8), 16, 0)
    np.testing.assert_array_equal(ts.read_picture(path, "L", stretch=True)[..., 0], GREY)


@pytest.mark.parametrize(
    ("bits", "samples", "shown"),
    [
        (2, [[1], [2], [0]], [85, 170, 0]),
        (4, [[3], [4], [0]], [51, 68, 0]),
        (8, [[51], [52], [0]], [51, 52, 0]),
        (16, [[0x3340], [0x3341], [0x4033]], [0x33, 0x33, 0x40]),
        (16, [[0x3340, 1, 2], [0x3341, 1, 2], [0x4000, 0x100, 0x200]], [0x33, 0x33, 0x40]),
    ],
)
@pytest.mark.parametrize("is_turned", [False, True])
def test_a_png_hides_exactly_its_transparent_colour(tmp_path, bits, samples, shown, is_turned):
    exif = Image.Exif()
    exif[0x0112] = 3 if is_turned else 1
    chunks = [
        b"IHDR" + struct.pack(">IIBBxxx", 3, 1, bits, 2 if len(samples[0]) == 3 else 0),
        b"tRNS" + np.array(samples[0], ">u2").tobytes(),
        b"eXIf" + exif.tobytes().removeprefix(b"Exif\0\0"),
        b"IDAT" + zlib.compress(b"\0" + packed([samples], bits).tobytes()),
        b"IEND",
    ]
    framed = (struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks)
    (path := tmp_path / "keyed.png").write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(framed))
    order = slice(None, None, -1 if is_turned else 1)
    assert ts.read_picture(path, "RGBA")[0, order, ::3].T.tolist() == [shown, [0, 255, 255]]
    assert ts.read_picture(path)[0, order, 0].tolist() == [255, *shown[1:]]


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
