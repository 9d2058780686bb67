"""Vertex shaders: the triangle that covers a draw, and one that also *relays* uniforms to its fragments.

llvmpipe's fragments load a uniform lane by lane, in some twenty instructions, and again on every trip of a loop. They
load a flat input in one. So there the vertex shader reads the block, and hands its words on.
"""

from collections.abc import Sequence

from twinshade.shared.contract.uniforms import Field
from twinshade.shared.dtypes import FLOAT32, INT32, UINT32

VERSION = "#version 300 es"
INNER_TRIANGLE = 4
OWN_VERTICES = "#ifdef VERTEX"  # in a program that has a vertex shader of its own, for points or a relay

# A zero for each flat input. Mesa's linker looks for arithmetic on those alone, to move it into the vertex shader, and
# in 26.2 that takes exponential time: a float64 division of two scalars never ends.
OWN_ZERO = "int(gl_FragCoord.x) >> 30"

_RELAY = f"{OWN_VERTICES}\nlayout(std140) uniform Uniforms {{ ivec4 given["
_TRIANGLE = """void main() {  // vertices 0 to 2 cover the viewport, and 4 to 6 its lower left half
  vec2 corner = vec2(gl_VertexID & 1, (gl_VertexID >> 1) & 1);
  gl_Position = vec4(corner * (gl_VertexID < 4 ? 4.0 : 2.0) - 1.0, 0.0, 1.0);"""
_FROM_WORD = {FLOAT32: "intBitsToFloat({})", INT32: "{}", UINT32: "uint({})"}


def vertex_shader(source: str) -> str:
    """Mesa shares the machine code of equal texts only, so a relay is cut out of its program."""
    if _RELAY in source:
        return f"{VERSION}\n{source.partition(OWN_VERTICES)[2].partition('#else')[0]}"
    if OWN_VERTICES in source:
        return source.replace(VERSION, f"{VERSION}\n#define VERTEX", 1)
    return f"{VERSION}\n{_TRIANGLE}\n}}\n"


def relay(words: int) -> list[str]:
    """The vertex shader, and the start of the fragments' part, which an `#endif` must close."""
    vectors = words // 4
    vertex = [f"{_RELAY}{vectors}]; }};", f"flat out ivec4 words[{vectors}];", _TRIANGLE, "  words = given;", "}"]
    return [*vertex, "#else", f"flat in ivec4 words[{vectors}];"]


def received(fields: Sequence[Field], words: int) -> list[str]:
    """The statements that fill a fragment's copy of the block.

    The linker would cut unread words out of the vertex shader, which no two programs could then share. So all of them
    go into a zero, which only LLVM sees through.
    """
    values = (
        _FROM_WORD[field.dtype].format(f"words[{n // 4}].{'xyzw'[n % 4]} | zero") for n, field in enumerate(fields)
    )
    return [
        f"  int zero = {OWN_ZERO};",
        f"  u = Copy({', '.join(values)});",
        f"  ivec4 kept = {' | '.join(f'words[{n}]' for n in range(words // 4))};",
        "  u.width_0 += int((kept.x | kept.y | kept.z | kept.w | 1) == 0);",
    ]
