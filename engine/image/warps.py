"""Projective warps, the coefficients that describe them, and flips."""

from collections.abc import Sequence

from twinshade import functions as xp
from twinshade.core.arrays import Array, ArrayLike, as_array
from twinshade.core.gradients import gradient
from twinshade.core.ops import apply
from twinshade.image.sampling import sample, source
from twinshade.nn.arguments import to_channels_last, widened
from twinshade.shared import shapes
from twinshade.shared.errors import ShapeError
from twinshade.shared.ops import sampling as ops
from twinshade.shared.ops.sampling import Sampler
from twinshade.shared.shapes import Shape
from twinshade.transforms.autodiff import vjp

_BORDERS = {"constant": "constant", "reflect": "symmetric", "wrap": "wrap", "nearest": "edge"}


def transform(
    images: ArrayLike,
    transforms: ArrayLike,
    interpolation: str = "nearest",
    fill_mode: str = "constant",
    fill_value: ArrayLike = 0,
    output_shape: Sequence[int] | None = None,
) -> Array:
    """Warps NHWC images by 8 coefficients, one set or one for each image, as TF.js does.

    With `[a0, a1, a2, b0, b1, b2, c0, c1]`, the result's pixel (x, y) is read at
    `((a0 x + a1 y + a2) / k, (b0 x + b1 y + b2) / k)`, where `k = c0 x + c1 y + 1`. `interpolation` is
    "nearest", which rounds halves up and keeps the dtype, or "bilinear". `fill_mode` is "constant", "reflect",
    "wrap" or "nearest". `fill_value`, one number or one for each channel, also stands wherever `k` is 0.

    >>> ts.image.transform([[[[1], [2], [3]]]], [1, 0, 1, 0, 1, 0, 0, 0], fill_value=9)[0, 0, :, 0].tolist()
    [2, 3, 9]
    """
    return _warp("transform", images, transforms, interpolation, fill_mode, fill_value, output_shape)


def _warp(
    op: str,
    images: ArrayLike,
    transforms: ArrayLike,
    interpolation: str,
    fill_mode: str,
    fill_value: ArrayLike,
    output_shape: Sequence[int] | None = None,
) -> Array:
    shapes.option(op, "interpolation", interpolation, ("nearest", "bilinear"))
    sampler = Sampler(interpolation, _BORDERS[shapes.option(op, "fill_mode", fill_mode, _BORDERS)])
    images, fill = source(op, images, fill_value, sampler, rank=2)
    transforms, _ = widened(op, transforms)
    batch = images.shape[0]
    if transforms.shape not in ((8,), (1, 8), (batch, 8)):
        advice = ", as transform_from_matrix makes them" if transforms.shape[-2:] == (3, 3) else ""
        raise ShapeError(
            f"{op}: transforms of shape {transforms.shape} do not fit images of shape {images.shape}; "
            f"give (8,) or ({batch}, 8){advice}"
        )
    size = images.shape[1:3] if output_shape is None else shapes.integers(op, "output_shape", output_shape, 2, least=0)
    return apply(ops.transform, images, transforms, fill, sampler, size)


@gradient(ops.transform, None)
def _transform_gradient(
    position: int, g: Array, y: Array, images: Array, transforms: Array, fill: Array, sampler: Sampler, size: Shape
) -> Array:
    """The op is `sample` at the projected points, done in one step; so it has the gradient of the two."""
    batch, arguments = images.shape[0], (images, transforms, fill)

    def in_steps(varied: Array) -> Array:
        images, transforms, fill = (varied if n == position else x for n, x in enumerate(arguments))
        coefficients = xp.broadcast_to(transforms, (batch, 8))[:, None, None]
        column, row = xp.arange(size[1]), xp.arange(size[0])[:, None]
        x, y, k = ops.project([coefficients[..., n] for n in range(8)], column, row)
        is_void = (k == 0)[..., None]
        points = xp.stack([y, x], axis=-1) / xp.where(is_void, 1, k[..., None])
        return xp.where(is_void, fill, sample(images, points, fill, xp.arange(batch), sampler))

    (result,) = vjp(in_steps, arguments[position])[1](g)
    return as_array(result, "transform")


def rotate(
    images: ArrayLike,
    radians: ArrayLike,
    interpolation: str = "nearest",
    fill_mode: str = "constant",
    fill_value: ArrayLike = 0,
    *,
    center: ArrayLike | None = None,
) -> Array:
    """Turns NHWC images anticlockwise: `transform` by `transform_from_angle`.

    >>> ts.image.rotate([[[[1], [2]], [[3], [4]]]], np.pi / 2)[0, :, :, 0].tolist()
    [[2, 4], [1, 3]]
    """
    images = to_channels_last("rotate", as_array(images, "rotate"), False, rank=2)
    transforms = transform_from_angle(radians, images.shape[1:3], center=center)
    return _warp("rotate", images, transforms, interpolation, fill_mode, fill_value)


def transform_from_angle(radians: ArrayLike, size: Sequence[int], *, center: ArrayLike | None = None) -> Array:
    """`transform`'s coefficients for turning an image of `size`, (height, width), anticlockwise by each angle.

    `center` is (x, y) in pixels, and by default the middle of the image.

    >>> ts.image.transform_from_angle([0.1, 0.2], (480, 640)).shape
    (2, 8)
    """
    name = "transform_from_angle"
    height, width = shapes.integers(name, "size", size, 2, least=0)
    radians, _ = widened(name, radians)
    pivot, _ = widened(name, [(width - 1) / 2, (height - 1) / 2] if center is None else center)
    if pivot.shape not in ((2,), (*radians.shape, 2)):
        raise ShapeError(f"{name}: center has shape {pivot.shape}; give (x, y), or one pair for each angle")
    cos, sin, zero, x, y = xp.cos(radians), xp.sin(radians), xp.zeros_like(radians), pivot[..., 0], pivot[..., 1]
    return xp.stack([cos, -sin, x - cos * x + sin * y, sin, cos, y - sin * x - cos * y, zero, zero], axis=-1)


def transform_from_matrix(matrix: ArrayLike, *, inverse: bool = False) -> Array:
    """`transform`'s coefficients for 3 x 3 matrices that send an input pixel (x, y, 1) to its place in the result.

    With `inverse`, the matrices send the result's pixels to the input instead.

    >>> ts.image.transform_from_matrix([[2, 0, 0], [0, 4, 0], [0, 0, 1]]).tolist()
    [0.5, 0.0, 0.0, 0.0, 0.25, 0.0, 0.0, 0.0]
    """
    m, _ = widened("transform_from_matrix", matrix)
    if m.shape[-2:] != (3, 3):
        raise ShapeError(f"transform_from_matrix: the matrix has shape {m.shape}; give (3, 3) or (batch, 3, 3)")
    if not inverse:  # the scale is divided out below, so the adjugate serves as the inverse
        a, b, c, d = (xp.roll(m, shift, axis=(-2, -1)) for shift in ((-1, -1), (1, 1), (-1, 1), (1, -1)))
        m = xp.matrix_transpose(a * b - c * d)
    entries = xp.reshape(m, (*m.shape[:-2], 9))
    return entries[..., :8] / entries[..., 8:]


def flip_left_right(images: ArrayLike) -> Array:
    """Mirrors images of (..., height, width, channels) along their width.

    >>> ts.image.flip_left_right([[[1], [2]]]).tolist()
    [[[2], [1]]]
    """
    return _flip("flip_left_right", images, -2)


def flip_up_down(images: ArrayLike) -> Array:
    """Mirrors images of (..., height, width, channels) along their height.

    >>> ts.image.flip_up_down([[[1]], [[2]]]).tolist()
    [[[2]], [[1]]]
    """
    return _flip("flip_up_down", images, -3)


def _flip(op: str, images: ArrayLike, axis: int) -> Array:
    x = as_array(images, op)
    if x.ndim < 3:
        raise ShapeError(f"{op}: the input has shape {x.shape}; give (..., height, width, channels)")
    return xp.flip(x, axis=axis)
