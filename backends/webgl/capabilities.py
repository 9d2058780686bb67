"""What the schedules may know about a device, and the shape it gives to textures."""

from dataclasses import dataclass

from twinshade.shared.contract.plan import Storage, bucket
from twinshade.shared.dtypes import BOOL, UINT8, DType, as_stored
from twinshade.shared.errors import LimitError
from twinshade.shared.shapes import ceil_div, power_of_two


@dataclass(frozen=True)
class Capabilities:
    """The defaults are those that WebGL2 guarantees, on hardware."""

    hardware: bool = True
    texture_side: int = 2048
    draw_buffers: int = 4
    sampled_quads: int = 0  # up to this many, a texture is read through its sampler, which is exact and quicker
    exchanges: bool = False  # whether dFdx is the difference within each row of a 2×2 square, which GLSL leaves open
    relays: tuple[int, ...] = ()  # the sizes, in words, of uniform blocks that reach fragments as flat inputs

    def storage(self, dtype: DType, quads: int) -> Storage:
        """Quads wrap in rows whose length is a power of two, so an address is a mask and a shift.

        Few widths are used, so that textures can be reused. Each leaves several rows, since drivers
        shade in squares, and all but the least span two of llvmpipe's tiles, which go to threads.
        """
        side, (dtype, quads) = power_of_two(self.texture_side + 1) // 2, as_stored(dtype, quads)
        widths = ((8, 2**8 if self.hardware else 2**7), (128, 2**17), (1024, 2**24), (side, side * side))
        for width, most in widths:
            if quads <= min(most, width * side) and width <= side:
                height = bucket(ceil_div(quads, width))
                # llvmpipe compiles a program again for each mix of heights that are and are not powers of two.
                if not self.hardware and height == power_of_two(height):
                    height = max(height + 1, 3)
                return Storage(UINT8 if dtype is BOOL else dtype, width, min(height, side))
        raise LimitError(
            f"{quads * 4:,} elements are more than the {side * side * 4:,} that fit this webgl device's "
            f"largest texture, {side} by {side}"
        )


# Its sampler is quicker than its texelFetch. It finds the row in float32, after three roundings, which together
# stay under half a texel up to 2²¹. Other drivers snap coordinates to fewer bits. Each size of relay takes it 10 ms
# to compile, and spare words cost no time to run, so there are few sizes.
LLVMPIPE = Capabilities(hardware=False, draw_buffers=8, sampled_quads=2**21, exchanges=True, relays=(32, 64))
