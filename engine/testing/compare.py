"""How far one result is from another."""

from dataclasses import dataclass

import numpy as np

from twinshade.shared.dtypes import HostArray

RTOL, ATOL = 1e-4, 1e-5
HALF_RTOL, HALF_ATOL = 1e-2, 2e-3  # float16 has three digits, so one rounding apart is already 1e-3
WIDE_RTOL, WIDE_ATOL, WIDE_LEAST = 1e-12, 1e-13, 2.0**-1022
LEAST, HALF_LEAST = 2.0**-126, 2.0**-24  # a GPU may flush float32's denormals; float16's are this far apart


@dataclass(frozen=True)
class Difference:
    """The largest absolute and relative errors, each with its index, or else the `problem` that hides them."""

    ok: bool
    absolute: float = 0.0
    absolute_at: tuple[int, ...] = ()
    relative: float = 0.0
    relative_at: tuple[int, ...] = ()
    problem: str = ""

    def __str__(self) -> str:
        if self.problem:
            return self.problem
        if not self.absolute:
            return "identical"
        return (
            f"largest absolute error {self.absolute:.3g} at {self.absolute_at}, "
            f"relative {self.relative:.3g} at {self.relative_at}"
        )


def compare(
    got: HostArray, want: HostArray, rtol: float | None = None, atol: float | None = None, *, elementwise: bool = False
) -> Difference:
    """Integers must be equal. Floats must be within rtol, plus atol × max(1, the largest finite value).

    That allows for sums, whose error follows their largest terms. With `elementwise`, no element excuses
    another: atol is not scaled, and by default covers only denormals.
    """
    if got.shape != want.shape or got.dtype != want.dtype:
        return Difference(False, problem=f"{got.dtype} {got.shape} instead of {want.dtype} {want.shape}")
    if not want.size:
        return Difference(True)
    a, b = (np.atleast_1d(x).astype(np.result_type(x, np.float64)) for x in (got, want))
    with np.errstate(all="ignore"):
        error = np.where((a == b) | (np.isnan(a) & np.isnan(b)), 0, np.abs(a - b))
        error[np.isnan(error)] = np.inf
        if want.dtype.kind in "iu":  # a float64 cannot tell all 64-bit integers apart
            error = np.maximum(error, got != want)
        size = np.where(np.isfinite(b), np.abs(b), 0)
        relative = np.where(error == 0, 0, error / size)
    allowed: HostArray | float = 0.0
    if want.dtype.kind in "fc":
        bits = np.finfo(want.dtype).bits
        usual = {16: (HALF_RTOL, HALF_ATOL, HALF_LEAST), 32: (RTOL, ATOL, LEAST)}
        relative_bound, scaled, least = usual.get(bits, (WIDE_RTOL, WIDE_ATOL, WIDE_LEAST))
        defaults = relative_bound, least if elementwise else scaled
        rtol, atol = (
            default if given is None else given for given, default in zip((rtol, atol), defaults, strict=True)
        )
        allowed = rtol * size + atol * (1.0 if elementwise else max(1.0, size.max()))

    def place(errors: HostArray) -> tuple[int, ...]:
        return tuple(map(int, np.unravel_index(errors.argmax(), want.shape)))

    ok = bool(np.all(error <= allowed))
    return Difference(ok, float(error.max()), place(error), float(relative.max()), place(relative))
