// The browser's side of browser.py. Each function times one engine, from its first request to its first result and
// then in steady use, with typed arrays going in and coming out.

/** @typedef {{ data: Float32Array | Int32Array, shape: number[] }} Input */

/** @param {{ dtype: string, shape: number[] }} spec @returns {Promise<Input>} */
async function readInput({ dtype, shape }) {
  const bytes = await (await fetch("input.bin")).arrayBuffer();
  return { data: dtype === "int32" ? new Int32Array(bytes) : new Float32Array(bytes), shape };
}

/** @param {() => Promise<() => Promise<ArrayLike<number>[]>>} start  opens the model, and gives what runs it */
async function measure(start) {
  const opened = performance.now();
  const run = await start();
  const outputs = await run();
  const first = performance.now() - opened;
  await run();
  const times = [];
  for (let total = 0; times.length < 3 || (times.length < 15 && total < 5000); total += times[times.length - 1]) {
    const before = performance.now();
    await run();
    times.push(performance.now() - before);
  }
  return { first, times, outputs: outputs.map((data) => Array.from(data)) };
}

/**
 * @param {{ input: { dtype: string, shape: number[] }, outputs: string[], format: string, blocking: boolean }} work
 *   With `blocking`, results are read by `dataSync`, which is quicker but stalls the page.
 */
export async function timeTfjs({ input, outputs, format, blocking }) {
  const tf = Reflect.get(globalThis, "tf");
  const { data, shape } = await readInput(input);
  return measure(async () => {
    tf.enableProdMode();
    if (!(await tf.setBackend("webgl"))) throw new Error("TF.js could not open WebGL");
    const isGraph = format === "graph-model";
    const model = await (isGraph ? tf.loadGraphModel : tf.loadLayersModel)("tfjs/model.json");
    const apply = (/** @type {unknown} */ x) => (isGraph ? model.execute(x, outputs) : model.predict(x));
    return async () => {
      const results = [tf.tidy(() => apply(tf.tensor(data, shape)))].flat();
      const values = await Promise.all(results.map((result) => (blocking ? result.dataSync() : result.data())));
      tf.dispose(results);
      return values;
    };
  });
}

/** @param {{ input: { dtype: string, shape: number[] } }} work */
export async function timeExported({ input }) {
  const { load } = await import(new URL("exported/model.js", location.href).href);
  const { data } = await readInput(input);
  return measure(async () => {
    const model = await load({ backend: "webgl" });
    return async () => (await model.run([data])).map((/** @type {Input} */ output) => output.data);
  });
}

export function renderer() {
  const gl = document.createElement("canvas").getContext("webgl2");
  const names = gl?.getExtension("WEBGL_debug_renderer_info");
  return gl && names ? String(gl.getParameter(names.UNMASKED_RENDERER_WEBGL)) : "no WebGL2";
}
