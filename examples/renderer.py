"""Add a glow to a moderngl scene with Twinshade, on the renderer's own context and without a window."""

import argparse
import sys
from pathlib import Path

import moderngl
from PIL import Image

import twinshade as ts

SIZE, POINTS = (320, 240), 600
VERTEX = """#version 330 core
in vec2 position;
out vec3 tint;
void main() {
  tint = 0.55 + 0.45 * cos(6.0 * length(position) + vec3(0.0, 2.0, 4.0));
  gl_Position = vec4(position * vec2(0.75, 1.0), 0.0, 1.0);
}
"""
FRAGMENT = """#version 330 core
in vec3 tint;
out vec4 colour;
void main() { colour = vec4(tint, 1.0); }
"""


@ts.jit
def spiral(time: float) -> ts.Array:
    t = ts.linspace(0, 1, POINTS)
    angle = 30 * t + time
    return 0.9 * t[:, None] * ts.stack([ts.cos(angle), ts.sin(angle)], axis=1)


@ts.jit
def glow(pixels: ts.Array) -> ts.Array:
    halo = sharp = pixels[None].astype(ts.float32)
    for _ in range(2):
        halo = ts.nn.avg_pool(halo, 7, strides=1, padding="same")
    return ts.clip(sharp + 3 * halo, 0, 255)[0].astype(ts.uint8)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default=Path("build/glow.png"))
    output = parser.parse_args().output

    ctx = moderngl.create_context(standalone=True, **({"backend": "egl"} if sys.platform == "linux" else {}))
    frame, vertices = ctx.texture(SIZE, 4), ctx.buffer(reserve=POINTS * 8)
    line = ctx.vertex_array(ctx.program(VERTEX, FRAGMENT), vertices, "position", mode=moderngl.LINE_STRIP)
    target = ctx.framebuffer(frame)
    target.use()  # once: Twinshade leaves it bound

    shared = ts.interop.attach(ctx)
    with ts.use_backend(shared):
        for time in (0.0, 0.1, 0.2):
            shared.to_buffer(spiral(time), out=vertices)
            target.clear(alpha=1.0)
            line.render()
            shared.to_texture(glow(shared.from_texture(frame)), out=frame)
    shared.detach()

    output.parent.mkdir(parents=True, exist_ok=True)
    Image.frombytes("RGBA", SIZE, frame.read()).transpose(Image.FLIP_TOP_BOTTOM).save(output)
    print(f"Wrote the last frame to {output}")


if __name__ == "__main__":
    main()
