"""Pictures as cameras, scanners and editors save them, decoded to bytes."""

import os
from typing import Any

import numpy as np

from twinshade.importers.files import optional_import
from twinshade.shared.dtypes import HostArray
from twinshade.shared.errors import ArgumentError, InputError
from twinshade.shared.shapes import integer, option

_MODES = ("L", "RGB", "RGBA")
_BITS, _PHOTOMETRIC, _SAMPLE_FORMAT = 258, 262, 339  # TIFF's tags
_WHITE_IS_ZERO, _UNSIGNED = 0, (1,)
_KEY_SCALES = {"L;2": 85, "L;4": 17}  # by which Pillow stretches such a PNG's pixels, but not its transparent grey


class MissingPictureError(InputError, FileNotFoundError):
    """There is no file at a picture's path."""


def pillow(module: str = "Image") -> Any:
    return optional_import(f"PIL.{module}", "pillow", "reading a picture")


def read_picture(
    path: str | os.PathLike[str], mode: str = "RGB", *, within: int | None = None, stretch: bool = False
) -> HostArray:
    """A picture's pixels, upright, as a uint8 NumPy array of shape (height, width, channels).

    `mode` is "L" for grey, "RGB" or "RGBA"; in the first two, what is transparent is white. A picture with a side
    longer than `within` is shrunk to fit. 16-bit grey keeps its high byte. Float and 32-bit grey state no range,
    so their white is whichever of 1, 255 and 65,535 is nearest in ratio to the brightest pixel, or that pixel if it
    is brighter. With `stretch`, the brightest pixel is white in all of these.

    >>> ts.read_picture("examples/cat.jpg", within=224).dtype  # doctest: +SKIP
    dtype('uint8')
    """
    if not isinstance(path, str | os.PathLike):
        raise ArgumentError(f"read_picture: the path must be a string or a Path, not {type(path).__name__}")
    option("read_picture", "mode", mode, _MODES)
    box = None if within is None else (integer("read_picture", "within", within, least=1),) * 2
    library = pillow()
    try:
        picture = _decoded(os.path.expanduser(path), box, stretch)
    except (OSError, RuntimeError, SyntaxError, ValueError, library.DecompressionBombError) as error:
        kind = MissingPictureError if isinstance(error, FileNotFoundError) else InputError
        raise kind(f"{path} is not a readable picture: {error}") from None
    if mode != "RGBA":
        picture = library.alpha_composite(library.new("RGBA", picture.size, "white"), picture).convert(mode)
    if box:
        picture.thumbnail(box)
    return np.atleast_3d(np.array(picture))


def _decoded(path: str, box: tuple[int, ...] | None, stretch: bool) -> Any:
    """The picture in RGBA."""
    with pillow().open(path) as file:
        file.draft(None, box)  # a JPEG shrinks as it is decoded
        packing = file.tile[0][3] if file.format == "PNG" and file.tile else None
        tags = dict(file.tag_v2) if file.format == "TIFF" else {}
        picture = pillow("ImageOps").exif_transpose(file)
    alpha = None
    if packing in ("I;16B", "RGB;16B", *_KEY_SCALES) and "transparency" in picture.info:
        key = np.multiply(picture.info.pop("transparency"), _KEY_SCALES.get(packing, 1))
        samples = np.atleast_3d(np.asarray(picture, np.uint16))
        samples = samples << 8 | _low_bytes(path) if packing == "RGB;16B" else samples
        alpha = pillow().fromarray((samples != key).any(-1) * np.uint8(255))
    if picture.mode[0] in "IF":  # wide grey, which Pillow would clip rather than scale
        grey, white = np.asarray(picture), None
        if picture.mode.startswith("I;16") or (picture.mode, file.format) == ("I", "PPM"):
            white = 2 ** tags.get(_BITS, (16,))[0] - 1
        elif tags and tags.get(_SAMPLE_FORMAT, _UNSIGNED) == _UNSIGNED:  # which Pillow reads as signed
            grey = grey.view(np.uint32)
        picture = pillow().fromarray(_narrowed(grey, white, tags.get(_PHOTOMETRIC) == _WHITE_IS_ZERO, stretch))
    picture = picture.convert("RGBA")
    if alpha is not None:
        picture.putalpha(alpha)
    return picture


def _low_bytes(path: str) -> HostArray:
    """Those of a PNG in 16-bit colour. Pillow keeps the high ones, so it is told that the order is the other."""
    with pillow().open(path) as file:
        file.tile = [(*tile[:3], "RGB;16L") for tile in file.tile]
        return np.asarray(pillow("ImageOps").exif_transpose(file))


def _narrowed(grey: HostArray, white: float | None, is_negative: bool, stretch: bool) -> HostArray:
    """`white` is the greatest level, if the format states it."""
    levels = np.nan_to_num(grey.astype(np.float64), posinf=0).clip(0)
    peak = levels.max()
    white = max(peak, white or (65535 if peak >= 4096 else 255 if peak >= 16 else 1))
    levels = white - levels if is_negative else levels
    white = (stretch and levels.max()) or white
    return (levels // 256 if white == 65535 else np.rint(levels * (255 / white))).astype(np.uint8)
