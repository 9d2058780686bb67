"""Pictures as cameras, scanners and editors save them, decoded to bytes."""

import os
from typing import Any

import numpy as np

from twinshade.importers.files import optional_import
from twinshade.shared.dtypes import HostArray
from twinshade.shared.errors import ArgumentError, InputError
from twinshade.shared.shapes import integer, option

_MODES = ("L", "RGB", "RGBA")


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
        with library.open(os.path.expanduser(path)) as file:
            file.draft(None, box)  # a JPEG shrinks as it is decoded
            picture = pillow("ImageOps").exif_transpose(file)
        if picture.mode[0] in "IF":  # wide grey, which Pillow would clip rather than scale
            has_16_bits = picture.mode.startswith("I;16") or (picture.mode, file.format) == ("I", "PPM")
            picture = library.fromarray(_narrowed(np.asarray(picture), has_16_bits, stretch))
        picture = picture.convert("RGBA")
    except (OSError, RuntimeError, SyntaxError, ValueError, library.DecompressionBombError) as error:
        kind = MissingPictureError if isinstance(error, FileNotFoundError) else InputError
        raise kind(f"{path} is not a readable picture: {error}") from None
    if mode != "RGBA":
        picture = library.alpha_composite(library.new("RGBA", picture.size, "white"), picture).convert(mode)
    if box:
        picture.thumbnail(box)
    return np.atleast_3d(np.array(picture))


def _narrowed(grey: HostArray, has_16_bits: bool, stretch: bool) -> HostArray:
    levels = np.nan_to_num(grey.astype(np.float64), posinf=0).clip(0)
    peak = levels.max()
    usual = 65535 if has_16_bits or peak >= 4096 else 255 if peak >= 16 else 1
    white = peak if stretch and peak else max(peak, usual)
    return (levels // 256 if white == 65535 else np.rint(levels * (255 / white))).astype(np.uint8)
