/** @import { Manifest, Plans } from "./format.js" */

const VERSION = 2;

/** A manifest of any known version, in the latest. @param {any} manifest @returns {Manifest} */
export function upgradeManifest(manifest) {
  if (!(manifest?.version <= VERSION)) {
    throw new Error(`the export has format version ${manifest?.version}, but this model.js reads up to ${VERSION}`);
  }
  if (manifest.version > 1) return manifest;
  const shapes = manifest.outputs.map((/** @type {any} */ { shape }) => shape);
  const variants = [{ ranges: [], guards: [], operands: manifest.operands, shapes }];
  return { ...manifest, lengths: [], state: [], readBacks: [], variants };
}

/** @param {any} plans @param {Manifest} manifest @returns {Plans} */
export function upgradePlans(plans, { version, inputs }) {
  if (version > 1) return plans;
  const { buffers, launches, results } = plans;
  for (const launch of launches) {
    launch.uniforms = launch.uniforms.map((/** @type {any} */ x) => (typeof x === "number" ? x : { scalar: x.input }));
  }
  const scalars = inputs.map((_, input) => ({ input }));
  return { ...plans, state: [], variants: [{ buffers, scalars, steps: [...launches.keys()], results }] };
}
