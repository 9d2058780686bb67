"""The discrete Fourier transform along one axis."""

from twinshade.shared.definitions.forms import Input, Spectrum, Uniform
from twinshade.shared.definitions.op import op
from twinshade.shared.expressions.expr import Expr, Value
from twinshade.shared.ops.views import along


@op
def fft(real: Input, imaginary: Input | None, scale: Uniform, axis: int, sign: int) -> Spectrum:
    """Both planes of the transform, times `scale`. The length has no prime factor over the expansion's `MAX_RADIX`."""

    def term(*index: Expr) -> tuple[Value, Value]:
        return real[index] * scale, 0.0 if imaginary is None else imaginary[index] * scale

    return Spectrum((2, *along(real.shape, axis, int(real.shape[axis]))), axis + 1, term, sign, real.dtype)
