import { ARRAYS, checkLimits, padded } from "./files.js";

/** @import { Device, WebGLPlan } from "./format.js" */

const TRIANGLE = `#version 300 es
void main() { gl_Position = vec4(vec2(gl_VertexID & 1, gl_VertexID >> 1) * 4.0 - 1.0, 0.0, 1.0); }`;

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

/** One draw for each launch. @param {() => Promise<WebGLPlan>} fetchPlan @returns {Promise<Device>} */
export async function openWebGL(fetchPlan) {
  const plan = await fetchPlan();
  const canvas = globalThis.document?.createElement("canvas") ?? new OffscreenCanvas(1, 1);
  const options = { antialias: false, depth: false, powerPreference: "high-performance" };
  const gl = /** @type {WebGL2RenderingContext} */ (canvas.getContext("webgl2", options));
  if (!gl?.getExtension("EXT_color_buffer_float")) {
    throw new Error("this browser offers no WebGL2 with EXT_color_buffer_float");
  }
  const named = (/** @type {string} */ name) => Reflect.get(gl, name);
  checkLimits(plan.limits, (name) => gl.getParameter(named(name)));
  const parallel = gl.getExtension("KHR_parallel_shader_compile");
  const textures = plan.buffers.map(({ dtype, width, height }) => {
    const texture = gl.createTexture();
    gl.bindTexture(gl.TEXTURE_2D, texture);
    gl.texStorage2D(gl.TEXTURE_2D, 1, named(TEXTURES[dtype][0]), width, height);
    gl.texParameteri(gl.TEXTURE_2D, gl.TEXTURE_MIN_FILTER, gl.NEAREST);
    gl.texParameteri(gl.TEXTURE_2D, gl.TEXTURE_MAG_FILTER, gl.NEAREST);
    return texture;
  });
  const uniformBuffer = gl.createBuffer();
  /** @type {Record<string, WebGLFramebuffer>} */
  const framebuffers = {};
  /** @type {(() => void)[]} */
  let draws;
  let failure = 0;

  /** @param {number[]} buffers */
  function target(buffers) {
    const key = buffers.join();
    const isNew = !framebuffers[key];
    framebuffers[key] ??= gl.createFramebuffer();
    gl.bindFramebuffer(gl.FRAMEBUFFER, framebuffers[key]);
    if (!isNew) return;
    for (const [n, buffer] of buffers.entries()) {
      gl.framebufferTexture2D(gl.FRAMEBUFFER, gl.COLOR_ATTACHMENT0 + n, gl.TEXTURE_2D, textures[buffer], 0);
    }
    gl.drawBuffers(buffers.map((_, n) => gl.COLOR_ATTACHMENT0 + n));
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

  /** @param {WebGLShader} vertex @param {string} source */
  async function compile(vertex, source) {
    const program = gl.createProgram();
    const fragment = shader(gl.FRAGMENT_SHADER, source);
    gl.attachShader(program, vertex);
    gl.attachShader(program, fragment);
    gl.linkProgram(program);
    await until(() => !parallel || gl.getProgramParameter(program, parallel.COMPLETION_STATUS_KHR));
    if (!gl.getProgramParameter(program, gl.LINK_STATUS)) {
      throw new Error(`webgl: ${gl.getShaderInfoLog(fragment) || gl.getProgramInfoLog(program)}`);
    }
    gl.useProgram(program);
    for (const [, name, unit] of source.matchAll(/sampler2D (input(\d+))/g)) {
      gl.uniform1i(gl.getUniformLocation(program, name), Number(unit));
    }
    return program;
  }

  return {
    async prepare({ offsets }, onCompiled) {
      const vertex = shader(gl.VERTEX_SHADER, TRIANGLE);
      const programs = await Promise.all(plan.programs.map((source) => compile(vertex, source).finally(onCompiled)));
      draws = plan.launches.map(({ program, grid, reads, writes, uniforms }, n) => () => {
        target(writes);
        gl.viewport(grid[0], grid[1], grid[2], grid[3]);
        gl.useProgram(programs[program]);
        gl.bindBufferRange(gl.UNIFORM_BUFFER, 0, uniformBuffer, offsets[n], uniforms.length * 4);
        for (const [unit, buffer] of reads.entries()) {
          gl.activeTexture(gl.TEXTURE0 + unit);
          gl.bindTexture(gl.TEXTURE_2D, textures[buffer]);
        }
        gl.drawArrays(gl.TRIANGLES, 0, 3);
      });
    },
    write(buffer, bytes) {
      const { dtype, width } = plan.buffers[buffer];
      const Elements = dtype === "float16" ? Uint16Array : ARRAYS[dtype];
      const size = Elements.BYTES_PER_ELEMENT;
      const rows = padded(bytes, width * 4 * size);
      const data = new Elements(/** @type {ArrayBuffer} */ (rows.buffer), rows.byteOffset, rows.length / size);
      const format = dtype.startsWith("float") ? gl.RGBA : gl.RGBA_INTEGER;
      gl.bindTexture(gl.TEXTURE_2D, textures[buffer]);
      gl.texSubImage2D(gl.TEXTURE_2D, 0, 0, 0, width, data.length / width / 4, format, named(TEXTURES[dtype][1]), data);
    },
    setUniforms(words) {
      gl.bindBuffer(gl.UNIFORM_BUFFER, uniformBuffer);
      gl.bufferData(gl.UNIFORM_BUFFER, words, gl.DYNAMIC_DRAW);
    },
    launch() {
      for (const draw of draws) draw();
    },
    async read(buffer, _, quads) {
      // WebGL2 promises to read a texture only as 32-bit elements.
      const { dtype, width } = plan.buffers[buffer];
      const wide = dtype.startsWith("float") ? "float32" : dtype.startsWith("int") ? "int32" : "uint32";
      const height = Math.ceil(quads / width);
      const data = new ARRAYS[wide](width * height * 4);
      const staging = gl.createBuffer();
      target([buffer]);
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
