// Draws a person's pose on a picture, with MoveNet exported to ./model. docs/export.md has the commands.

/** @import * as Runtime from "../../engine/exporting/page/model.js" */

const PARTS = ["eye", "ear", "shoulder", "elbow", "wrist", "hip", "knee", "ankle"];
const JOINTS = ["nose", ...PARTS.flatMap((part) => [`left ${part}`, `right ${part}`])];
// biome-ignore format: chains of joints
const LIMBS = [[0, 1, 3], [0, 2, 4], [9, 7, 5, 6, 8, 10], [15, 13, 11, 12, 14, 16], [5, 11], [6, 12]];
const LEAST_SCORE = 0.3;

const element = (/** @type {string} */ selector) => /** @type {HTMLElement} */ (document.querySelector(selector));
const canvas = /** @type {HTMLCanvasElement} */ (element("canvas"));
const picker = /** @type {HTMLInputElement} */ (element("#picture"));

/** @param {string} state @param {string} text */
function say(state, text) {
  document.body.dataset.state = state;
  element("#status").textContent = text;
}

async function loadModel() {
  /** @type {typeof Runtime} */
  const { load } = await import(new URL("model/model.js", import.meta.url).href).catch(() => {
    throw new Error("There is no model yet. Export MoveNet to examples/web/model, as docs/export.md shows.");
  });
  return load({
    onProgress: ({ stage, done, total }) => say("busy", `${stage}: ${Math.round((100 * done) / total)}%`),
  });
}

/** The picture's RGB values, in the top left of a square. @param {ImageBitmap} picture @param {Runtime.TensorInfo} input */
function pixelsOf(picture, { shape: [, side], dtype }) {
  const pen = /** @type {OffscreenCanvasRenderingContext2D} */ (new OffscreenCanvas(side, side).getContext("2d"));
  const scale = side / Math.max(picture.width, picture.height);
  pen.imageSmoothingQuality = "high";
  pen.drawImage(picture, 0, 0, picture.width * scale, picture.height * scale);
  const rgb = pen.getImageData(0, 0, side, side).data.filter((_, n) => n % 4 < 3);
  return dtype === "uint8" ? rgb : Int32Array.from(rgb);
}

/** @param {ImageBitmap} picture @param {({ x: number, y: number } | null)[]} joints */
function draw(picture, joints) {
  [canvas.width, canvas.height] = [picture.width, picture.height];
  const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  pen.drawImage(picture, 0, 0);
  pen.lineWidth = Math.max(picture.width, picture.height) / 150;
  pen.strokeStyle = "lime";
  pen.fillStyle = "white";
  for (const limb of LIMBS) {
    for (let n = 1; n < limb.length; n++) {
      const [a, b] = [joints[limb[n - 1]], joints[limb[n]]];
      if (a && b) pen.stroke(new Path2D(`M ${a.x} ${a.y} L ${b.x} ${b.y}`));
    }
  }
  for (const { x, y } of joints.filter((joint) => joint !== null)) {
    pen.beginPath();
    pen.arc(x, y, pen.lineWidth * 1.3, 0, 2 * Math.PI);
    pen.fill();
  }
}

const loading = loadModel();

/** @param {Blob | Promise<Blob>} file */
async function show(file) {
  try {
    const model = await loading;
    say("busy", "Looking");
    const picture = await createImageBitmap(await file);
    const start = performance.now();
    const [{ data }] = await model.run([pixelsOf(picture, model.inputs[0])]);
    const time = performance.now() - start;
    const side = Math.max(picture.width, picture.height);
    const joints = JOINTS.map((_, n) => {
      const [y, x, score] = data.subarray(3 * n);
      return score > LEAST_SCORE ? { x: x * side, y: y * side } : null;
    });
    draw(picture, joints);
    element("#joints").textContent = `Found: ${JOINTS.filter((_, n) => joints[n]).join(", ") || "nobody"}.`;
    say("done", `${time.toFixed(0)} ms on ${model.backend}.`);
  } catch (error) {
    say("failed", error instanceof Error ? error.message : String(error));
  }
}

picker.addEventListener("change", () => picker.files?.length && show(picker.files[0]));
show(fetch("../astronaut.jpg").then((response) => response.blob()));
