"""Geometry on channels-last images: warps, resizing and sampling, and the suppression of overlapping boxes."""

from twinshade.image.boxes import box_iou, non_max_suppression
from twinshade.image.resizing import resize
from twinshade.image.sampling import crop_and_resize, grid_sample
from twinshade.image.warps import (
    flip_left_right,
    flip_up_down,
    rotate,
    transform,
    transform_from_angle,
    transform_from_matrix,
)

__all__ = [
    "box_iou",
    "crop_and_resize",
    "flip_left_right",
    "flip_up_down",
    "grid_sample",
    "non_max_suppression",
    "resize",
    "rotate",
    "transform",
    "transform_from_angle",
    "transform_from_matrix",
]
