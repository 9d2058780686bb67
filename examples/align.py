"""Align two photographs by gradient descent on the coefficients of ts.image.transform.

Without arguments, the second photograph is the first one turned, enlarged and shifted by a known amount.
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageFilter, ImageOps
from rich.progress import track

import twinshade as ts

CAT = Path(__file__).with_name("cat.jpg")
SIDE, STEPS = 160, 80
BLURS = (8, 3, 1)  # in pixels: a blurred pair draws together from far apart, and a sharp one settles precisely
KNOWN = np.array([[0.92, 0.16, -2.0], [-0.16, 0.92, 22.0], [0, 0, 1]])  # from the second's pixels to the first's


def read_picture(path: Path) -> Image.Image:
    return ImageOps.contain(Image.fromarray(ts.read_picture(path, stretch=True)), (SIDE, SIDE))


def displaced(picture: Image.Image) -> Image.Image:
    """Pillow puts pixel centres at halves, and `transform` at whole numbers."""
    half = np.array([[1, 0, 0.5], [0, 1, 0.5], [0, 0, 1]])
    matrix = half @ KNOWN @ np.linalg.inv(half)
    fill = picture.resize((1, 1)).getpixel((0, 0))
    return picture.transform(picture.size, Image.AFFINE, matrix[:2].ravel(), Image.BICUBIC, fillcolor=fill)


def coefficients(change: ts.Array, height: int, width: int) -> ts.Array:
    """An affine map from its (2, 3) `change`, which is measured about the centre so that all six move alike."""
    centre = np.array([width - 1, height - 1]) / 2
    linear = change[:, :2] + np.eye(2)
    shift = centre + change[:, 2] * SIDE / 2 - linear @ centre
    return ts.pad(ts.concat([linear, shift[:, None]], axis=1).reshape(6), (0, 2))


def mismatch(change: ts.Array, fixed: ts.Array, moving: ts.Array) -> ts.Array:
    """The mean error where the pictures overlap. A large one counts less, since it is likely something else."""
    warp = coefficients(change, *fixed.shape[1:3])
    covered = ts.image.transform(ts.ones_like(moving), ts.stop_gradient(warp), "nearest", "constant")
    errors = ts.nn.huber_loss(
        ts.image.transform(moving, warp, "bilinear", "nearest"), fixed, delta=0.02, reduction="none"
    )
    return ts.sum(covered * errors) / ts.sum(covered)


def grey(picture: Image.Image, blur: float) -> ts.Array:
    return ts.asarray(np.asarray(picture.convert("L").filter(ImageFilter.GaussianBlur(blur)))[None, ..., None] / 255)


def align(fixed: Image.Image, moving: Image.Image) -> np.ndarray:
    """The coefficients that take a pixel of `fixed` to its place in `moving`."""
    optimizer = ts.optim.Adam(lambda step: 0.02 * 0.985**step, betas=(0.8, 0.95))

    @ts.jit
    def step(change: ts.Array, state: Any, fixed: ts.Array, moving: ts.Array) -> tuple[ts.Array, Any]:
        return optimizer.update(change, ts.grad(mismatch)(change, fixed, moving), state)

    change = ts.zeros((2, 3))
    state = optimizer.init(change)
    for blur in track(BLURS, "Aligning"):
        pair = grey(fixed, blur), grey(moving, blur)
        for _ in range(STEPS):
            change, state = step(change, state, *pair)
    return np.asarray(coefficients(change, fixed.height, fixed.width))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fixed", type=Path, nargs="?", default=CAT)
    parser.add_argument("moving", type=Path, nargs="?")
    parser.add_argument("--output", type=Path, default=Path("build/aligned.png"))
    options = parser.parse_args()
    try:
        fixed = read_picture(options.fixed)
        moving = read_picture(options.moving).resize(fixed.size) if options.moving else displaced(fixed)
    except ts.InputError as error:
        parser.error(str(error))

    warp = align(fixed, moving)
    print(f"Coefficients on {ts.current_device()}: {np.array2string(warp, precision=3, suppress_small=True)}")
    if not options.moving:
        corners = np.array([(x, y, 1) for x in (0, fixed.width) for y in (0, fixed.height)]).T
        errors = (warp[:6].reshape(2, 3) - np.linalg.inv(KNOWN)[:2]) @ corners
        print(f"Largest error at a corner: {np.hypot(*errors).max():.2f} pixels")

    first, second = (np.asarray(picture, np.float32) for picture in (fixed, moving))
    aligned = np.asarray(ts.image.transform(second[None], warp, "bilinear", "constant"))[0]
    options.output.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray((np.hstack([first + second, first + aligned]) / 2).astype(np.uint8)).save(options.output)
    print(f"Wrote the two overlaid, before and after, to {options.output}")


if __name__ == "__main__":
    main()
