import { checkLimits, padded } from "./files.js";
import { ARRAYS } from "./tensors.js";

/** @import { Block, Device, Launch, Plans, Texture } from "./format.js" */

// Vertices 0 to 2 cover the viewport, and 4 to 6 its lower left half.
const TRIANGLE = `#version 300 es
void main() {
  vec2 corner = vec2(gl_VertexID & 1, (gl_VertexID >> 1) & 1);
  gl_Position = vec4(corner * (gl_VertexID < 4 ? 4.0 : 2.0) - 1.0, 0.0, 1.0);
}`;

/** Each dtype's texture format and element type. @type {Record<string, string[]>} */
const TEXTURES = {
  int8: ["RGBA8I", "BYTE"],
  int16: ["RGBA16I", "SHORT"],
  int32: ["RGBA32I", "INT"],
  uint8: ["RGBA8UI", "UNSIGNED_BYTE"],
  uint16: ["RGBA16UI", "UNSIGNED_SHORT"],
  uint32: ["RGBA32UI", "UNSIGNED_INT"],
  float16: ["RGBA16F", "HALF_FLOAT"],
  float32: ["RGBA32F", "FLOAT"],
};

/** @param {WebGL2RenderingContext} gl */
function drawsWithLlvmpipe(gl) {
  const names = gl.getExtension("WEBGL_debug_renderer_info");
  return `${gl.getParameter(names?.UNMASKED_RENDERER_WEBGL ?? gl.RENDERER)}`.includes("llvmpipe");
}

/** One draw for each launch.
 * @param {(driver?: string) => Promise<Plans>} fetchPlans @returns {Promise<Device<Texture, WebGLTexture>>} */
export async function openWebGL(fetchPlans) {
  const canvas = globalThis.document?.createElement("canvas") ?? new OffscreenCanvas(1, 1);
  const options = { antialias: false, depth: false, powerPreference: "high-performance" };
  const gl = /** @type {WebGL2RenderingContext} */ (canvas.getContext("webgl2", options));
  if (!gl?.getExtension("EXT_color_buffer_float")) {
    throw new Error("this browser offers no WebGL2 with EXT_color_buffer_float");
  }
  const isLlvmpipe = drawsWithLlvmpipe(gl);
  const named = (/** @type {string} */ name) => Reflect.get(gl, name);
  const plans = await fetchPlans(isLlvmpipe ? "llvmpipe" : "webgl");
  checkLimits(plans.limits, (name) => gl.getParameter(named(name)));
  const kindOf = (/** @type {Texture} */ { layers }) => (layers ? gl.TEXTURE_2D_ARRAY : gl.TEXTURE_2D);
  const [largestViewport] = gl.getParameter(gl.MAX_VIEWPORT_DIMS);
  if (isLlvmpipe) gl.enable(gl.SCISSOR_TEST);
  const parallel = gl.getExtension("KHR_parallel_shader_compile");
  const uniformBuffer = gl.createBuffer();
  /** @type {Record<string, WebGLFramebuffer>} */
  const framebuffers = {};
  /** @type {WebGLProgram[]} */
  let programs;
  let failure = 0;

  /** @param {Block<Texture, WebGLTexture>[]} blocks */
  function target(blocks) {
    const key = blocks.map(({ id }) => id).join();
    const isNew = !framebuffers[key];
    framebuffers[key] ??= gl.createFramebuffer();
    gl.bindFramebuffer(gl.FRAMEBUFFER, framebuffers[key]);
    if (!isNew) return;
    const { layers } = blocks[0].storage;
    const attachments = Array.from({ length: layers ?? blocks.length }, (_, n) => gl.COLOR_ATTACHMENT0 + n);
    for (const [n, attachment] of attachments.entries()) {
      if (layers) gl.framebufferTextureLayer(gl.FRAMEBUFFER, attachment, blocks[0].memory, 0, n);
      else gl.framebufferTexture2D(gl.FRAMEBUFFER, attachment, gl.TEXTURE_2D, blocks[n].memory, 0);
    }
    gl.drawBuffers(attachments);
  }

  /** llvmpipe clips a triangle larger than the viewport into two, and shades the blocks along their seam twice.
   * @param {Launch} launch */
  function draw({ grid: [x, y, width, height], points }) {
    const scale = isLlvmpipe && !points && 2 * Math.max(width, height) <= largestViewport ? 2 : 1;
    if (isLlvmpipe) gl.scissor(x, y, width, height);
    gl.viewport(x, y, width * scale, height * scale);
    gl.drawArrays(points ? gl.POINTS : gl.TRIANGLES, scale > 1 ? 4 : 0, points ?? 3);
  }

  /** Polls without blocking the page. @param {() => boolean} isReady */
  async function until(isReady) {
    gl.flush();
    while (!gl.isContextLost() && !isReady()) {
      // Repeated timeouts are stretched to 4 ms, and posted tasks are not.
      await (globalThis.scheduler?.postTask(() => {}, { delay: 1 }) ?? new Promise((wake) => setTimeout(wake)));
    }
    if (gl.isContextLost()) throw new Error("webgl: the context was lost; load the model again");
  }

  async function finished() {
    const fence = gl.fenceSync(gl.SYNC_GPU_COMMANDS_COMPLETE, 0);
    await until(() => !fence || gl.getSyncParameter(fence, gl.SYNC_STATUS) === gl.SIGNALED);
    gl.deleteSync(fence);
  }

  /** @param {number} type @param {string} source */
  function shader(type, source) {
    const made = /** @type {WebGLShader} */ (gl.createShader(type));
    gl.shaderSource(made, source);
    gl.compileShader(made);
    return made;
  }

  /** @param {WebGLShader} triangle @param {string} source */
  async function compile(triangle, source) {
    const program = gl.createProgram();
    const fragment = shader(gl.FRAGMENT_SHADER, source);
    const isPatch = source.includes("\n#ifdef VERTEX\n");
    const vertex = isPatch ? shader(gl.VERTEX_SHADER, source.replace("\n", "\n#define VERTEX\n")) : triangle;
    gl.attachShader(program, vertex);
    gl.attachShader(program, fragment);
    gl.linkProgram(program);
    await until(() => !parallel || gl.getProgramParameter(program, parallel.COMPLETION_STATUS_KHR));
    if (!gl.getProgramParameter(program, gl.LINK_STATUS)) {
      const log = gl.getShaderInfoLog(fragment) || gl.getShaderInfoLog(vertex) || gl.getProgramInfoLog(program);
      throw new Error(`webgl: ${log}`);
    }
    gl.useProgram(program);
    for (const [, name, unit] of source.matchAll(/sampler2D\w* (input(\d+))/g)) {
      gl.uniform1i(gl.getUniformLocation(program, name), Number(unit));
    }
    return program;
  }

  return {
    async prepare(onCompiled) {
      const triangle = shader(gl.VERTEX_SHADER, TRIANGLE);
      programs = await Promise.all(plans.programs.map((source) => compile(triangle, source).finally(onCompiled)));
    },
    allocate(storage) {
      const { dtype, width, height, layers } = storage;
      const [texture, kind, format] = [gl.createTexture(), kindOf(storage), named(TEXTURES[dtype][0])];
      gl.bindTexture(kind, texture);
      if (layers) gl.texStorage3D(kind, 1, format, width, height, layers);
      else gl.texStorage2D(kind, 1, format, width, height);
      gl.texParameteri(kind, gl.TEXTURE_MIN_FILTER, gl.NEAREST);
      gl.texParameteri(kind, gl.TEXTURE_MAG_FILTER, gl.NEAREST);
      gl.texParameteri(kind, gl.TEXTURE_WRAP_T, gl.CLAMP_TO_EDGE);
      return texture;
    },
    write({ storage: { dtype, width }, memory }, bytes) {
      const Elements = dtype === "float16" ? Uint16Array : ARRAYS[dtype];
      const size = Elements.BYTES_PER_ELEMENT;
      const rows = padded(bytes, width * 4 * size);
      const data = new Elements(/** @type {ArrayBuffer} */ (rows.buffer), rows.byteOffset, rows.length / size);
      const format = dtype.startsWith("float") ? gl.RGBA : gl.RGBA_INTEGER;
      gl.bindTexture(gl.TEXTURE_2D, memory);
      gl.texSubImage2D(gl.TEXTURE_2D, 0, 0, 0, width, data.length / width / 4, format, named(TEXTURES[dtype][1]), data);
    },
    submit(words, calls) {
      gl.bindBuffer(gl.UNIFORM_BUFFER, uniformBuffer);
      gl.bufferData(gl.UNIFORM_BUFFER, words, gl.DYNAMIC_DRAW);
      for (const { launch, blocks, offset } of calls) {
        const { program, writes, uniforms } = launch;
        target(blocks.slice(0, writes.length));
        gl.useProgram(programs[program]);
        gl.bindBufferRange(gl.UNIFORM_BUFFER, 0, uniformBuffer, offset, uniforms.length * 4);
        for (const [unit, { storage, memory }] of blocks.slice(writes.length).entries()) {
          gl.activeTexture(gl.TEXTURE0 + unit);
          gl.bindTexture(kindOf(storage), memory);
        }
        draw(launch);
      }
    },
    finished,
    async read(block, _, quads) {
      // WebGL2 promises to read a texture only as 32-bit elements.
      const { dtype, width } = block.storage;
      const wide = dtype.startsWith("float") ? "float32" : dtype.startsWith("int") ? "int32" : "uint32";
      const height = Math.ceil(quads / width);
      const data = new ARRAYS[wide](width * height * 4);
      const staging = gl.createBuffer();
      target([block]);
      gl.bindBuffer(gl.PIXEL_PACK_BUFFER, staging);
      gl.bufferData(gl.PIXEL_PACK_BUFFER, data.byteLength, gl.STREAM_READ);
      gl.readPixels(0, 0, width, height, wide === "float32" ? gl.RGBA : gl.RGBA_INTEGER, named(TEXTURES[wide][1]), 0);
      await finished();
      gl.bindBuffer(gl.PIXEL_PACK_BUFFER, staging);
      gl.getBufferSubData(gl.PIXEL_PACK_BUFFER, 0, data);
      gl.deleteBuffer(staging);
      return data;
    },
    async check() {
      await finished();
      failure ||= gl.getError(); // asking clears it, and it may be an overlapping run's
      if (failure) throw new Error(`webgl: ${failure === gl.OUT_OF_MEMORY ? "out of memory" : `error ${failure}`}`);
    },
    dispose: () => gl.getExtension("WEBGL_lose_context")?.loseContext(),
  };
}
