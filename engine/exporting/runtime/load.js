import { fetchBytes, fetchJson } from "./files.js";
import { makeModel } from "./model.js";
import { upgradeManifest, upgradePlans } from "./versions.js";
import { openWebGL } from "./webgl.js";
import { openWebGPU } from "./webgpu.js";

/** @import { AnyData, Backend, LoadOptions, Model } from "../page/model.js" */
/** @import { Plans } from "./format.js" */

const OPENERS = { webgpu: openWebGPU, webgl: openWebGL };

/** @param {LoadOptions} [options] @returns {Promise<Model<AnyData>>} */
export async function load({ backend, base = new URL(".", import.meta.url), onProgress } = {}) {
  if (backend !== undefined && !Object.hasOwn(OPENERS, backend)) {
    throw new TypeError(`unknown backend "${backend}"; use "webgpu" or "webgl", or leave it out`);
  }
  const file = (/** @type {string} */ name) => new URL(name, new URL(`${base}`.replace(/\/?$/, "/"), location.href));
  const manifest = upgradeManifest(await fetchJson(file("export.json")));
  const total = manifest.weightBytes;
  const weights = fetchBytes(file("weights.bin"), total, (done) => onProgress?.({ stage: "download", done, total }));
  weights.catch(() => {}); // it is awaited once a device is open
  const failures = [];
  for (const name of backend ? [backend] : /** @type {Backend[]} */ (Object.keys(OPENERS))) {
    /** @type {Plans | undefined} */
    let plans;
    let device;
    try {
      device = await OPENERS[name](async (driver = name) => {
        const fitting = `${driver}.json` in manifest.files ? driver : name;
        plans = upgradePlans(await fetchJson(file(`${fitting}.json`)), manifest);
        return plans;
      });
    } catch (error) {
      failures.push(`${name}: ${error instanceof Error ? error.message : error}`);
    }
    if (!device || !plans) continue;
    try {
      const compiled = { stage: /** @type {const} */ ("compile"), done: 0, total: plans.programs.length };
      const prepared = device.prepare(() => onProgress?.({ ...compiled, done: ++compiled.done }));
      const [bytes] = await Promise.all([weights, prepared]);
      const model = makeModel(name, manifest, plans, device, bytes, file("example.bin"));
      await device.check();
      return model;
    } catch (error) {
      device.dispose();
      throw error;
    }
  }
  throw new Error(`no backend is available. ${failures.join("; ")}`);
}
