// Runs the exported example, and compares the result with Python's. Names from the model are only ever set as text.

import { load } from "./model.js";

/** @import { Backend, AnyData, DType, TensorInfo } from "./model.js" */

const element = (/** @type {string} */ id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @param {string} state @param {string} text */
function say(state, text) {
  document.body.dataset.state = state;
  element("status").textContent = text;
}

/** @param {string} role @param {TensorInfo} info @param {string} [note] */
function addRow(role, { name, dtype, shape, axes }, note = "") {
  const sizes = shape.map((size, axis) => (size < 0 ? (axes?.[axis] ?? "?") : size));
  const row = element("tensors").appendChild(document.createElement("tr"));
  for (const text of [role, name, `${dtype} [${sizes.join(", ")}]`, note]) row.insertCell().textContent = text;
}

/**
 * Integers must be equal, and floats within a share of the largest value. NaN equals NaN.
 * @param {AnyData} got @param {AnyData} wanted @param {DType} dtype
 */
function compare(got, wanted, dtype) {
  let error = 0;
  let largest = 1;
  for (const [n, value] of wanted.entries()) {
    if (Number.isFinite(value)) largest = Math.max(largest, Math.abs(Number(value)));
    if (got[n] === value || Object.is(got[n], value)) continue;
    error = Math.max(error, Math.abs(Number(got[n]) - Number(value)) || Infinity);
  }
  const ofFloats = wanted instanceof Float32Array ? 1e-3 : wanted instanceof Float64Array ? 1e-11 : 0;
  const share = dtype === "float16" ? 1e-2 : ofFloats;
  return { error, agrees: got.length === wanted.length && error <= share * largest };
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
    await model.reset();
    const before = performance.now();
    return { outputs: await model.run(example.inputs), time: performance.now() - before };
  };
  const first = await timedRun();
  const { outputs, time } = await timedRun();
  const results = [...outputs, ...(await model.readState())];
  model.dispose();

  element("times").textContent =
    `Loading took ${loading.toFixed(0)} ms, the first run ${first.time.toFixed(1)} ms and the next ${time.toFixed(1)} ms.`;
  const ranges = model.lengths.map(({ name, min, max }) => `"${name}" may be from ${min} to ${max}.`);
  const { count } = model.readBacks;
  const waits = count ? [`Each run waited for ${count / 2} read-backs, since the data decides its loops.`] : [];
  element("notes").textContent = [...ranges, ...waits].join(" ");
  const [infos, wanted] = [model.outputs.concat(model.state), example.outputs.concat(example.state)];
  const verdicts = infos.map(({ dtype }, n) => compare(results[n].data, wanted[n], dtype));
  for (const info of model.inputs) addRow("input", info);
  for (const [n, { error, agrees }] of verdicts.entries()) {
    const note = `${error ? error.toPrecision(2) : "none"}${agrees ? "" : ", too large"}`;
    addRow(n < outputs.length ? "output" : "state", infos[n], note);
  }
  const agrees = verdicts.every((verdict) => verdict.agrees);
  say(
    agrees ? "agrees" : "differs",
    `On ${model.backend}, the result ${agrees ? "agrees with" : "differs from"} Python.`,
  );
}

main().catch((error) => say("failed", error.message));
