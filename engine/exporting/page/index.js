// Runs the exported example, and compares the result with Python's. Names from the model are only ever set as text.

import { load } from "./model.js";

/** @import { Backend, Data, DType, TensorInfo } from "./model.js" */

const element = (/** @type {string} */ id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @param {string} state @param {string} text */
function say(state, text) {
  document.body.dataset.state = state;
  element("status").textContent = text;
}

/** @param {string} role @param {TensorInfo} info @param {string} [note] */
function addRow(role, { name, dtype, shape }, note = "") {
  const row = element("tensors").appendChild(document.createElement("tr"));
  for (const text of [role, name, `${dtype} [${shape.join(", ")}]`, note]) row.insertCell().textContent = text;
}

/**
 * Integers must be equal, and floats within a share of the largest value. NaN equals NaN.
 * @param {Data} got @param {Data} wanted @param {DType} dtype
 */
function compare(got, wanted, dtype) {
  let error = 0;
  let largest = 1;
  for (const [n, value] of wanted.entries()) {
    if (Number.isFinite(value)) largest = Math.max(largest, Math.abs(value));
    if (got[n] !== value && !Object.is(got[n], value)) error = Math.max(error, Math.abs(got[n] - value) || Infinity);
  }
  const share = dtype === "float16" ? 1e-2 : wanted instanceof Float32Array ? 1e-3 : 0;
  return { error, agrees: error <= share * largest };
}

async function main() {
  const backend = /** @type {Backend | null} */ (new URLSearchParams(location.search).get("backend")) ?? undefined;
  const start = performance.now();
  const model = await load({
    backend,
    onProgress: ({ stage, done, total }) => say("loading", `Loading: ${stage}, ${Math.round((100 * done) / total)}%`),
  });
  const loading = performance.now() - start;
  const example = await model.example();
  say("running", `Running on ${model.backend}`);
  const timedRun = async () => {
    const before = performance.now();
    return { outputs: await model.run(example.inputs), time: performance.now() - before };
  };
  const first = await timedRun();
  const { outputs, time } = await timedRun();
  model.dispose();

  element("times").textContent =
    `Loading took ${loading.toFixed(0)} ms, the first run ${first.time.toFixed(1)} ms and the next ${time.toFixed(1)} ms.`;
  const verdicts = model.outputs.map(({ dtype }, n) => compare(outputs[n].data, example.outputs[n], dtype));
  for (const info of model.inputs) addRow("input", info);
  for (const [n, { error, agrees }] of verdicts.entries()) {
    addRow("output", model.outputs[n], `${error ? error.toPrecision(2) : "none"}${agrees ? "" : ", too large"}`);
  }
  const agrees = verdicts.every((verdict) => verdict.agrees);
  say(
    agrees ? "agrees" : "differs",
    `On ${model.backend}, the result ${agrees ? "agrees with" : "differs from"} Python.`,
  );
}

main().catch((error) => say("failed", error.message));
