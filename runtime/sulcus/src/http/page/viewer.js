// Three planes through one point, with the patient's right on the left.
import { fileUrl } from "./api.js";
import { describeRegion, element, fill, words } from "./dom.js";
import { layers, readAtlas } from "./layers.js";
import { DIMS, indexOf, millimetres, readMap, voxelAt } from "./nifti.js";
import { structureOf } from "./norms.js";

/**
 * @typedef {import("./nifti.js").Voxel} Voxel
 * @typedef {{name: string, through: 0 | 1 | 2, across: 0 | 1, up: 1 | 2, sides: [string, string]}} Plane
 */

/** @type {Plane[]} */
const PLANES = [
  { name: "Coronal", through: 1, across: 0, up: 2, sides: ["R", "L"] },
  { name: "Sagittal", through: 0, across: 1, up: 2, sides: ["A", "P"] },
  { name: "Axial", through: 2, across: 0, up: 1, sides: ["R", "L"] },
];
const PIXELS_PER_VOXEL = 5;
const CROSSHAIR_GAP = 14;
/** In the left hippocampus. @type {Voxel} */
const START = [78, 70, 38];

/**
 * Turns an index along an axis into a place in the picture, and back. The first axis already runs right to left.
 * @param {0 | 1 | 2} axis
 * @param {number} index
 */
const flip = (axis, index) => (axis === 0 ? index : DIMS[axis] - 1 - index);

/**
 * @param {HTMLElement} section
 * @param {string} id
 * @param {import("./api.js").Result} result
 * @param {string[]} files
 * @returns {Promise<(structure: string) => void>} Moves the point to a structure.
 */
export async function showViewer(section, id, result, files) {
  const canvases = PLANES.map((plane) => {
    const [width, height] = [DIMS[plane.across] * PIXELS_PER_VOXEL, DIMS[plane.up] * PIXELS_PER_VOXEL];
    return { plane, canvas: element("canvas", { width, height, tabIndex: 0, ariaLabel: `${plane.name} slice` }) };
  });
  const choice = element("select");
  const opacity = element("input", { type: "range", min: "0", max: "1", step: "0.05", value: "0.45" });
  const brightness = element("input", { type: "range", min: "0.5", max: "2", step: "0.05", value: "1" });
  const [readout, legend] = [element("output", { className: "readout" }), element("span")];
  const hint = "Click to move. Once a view is clicked, the wheel and arrow keys step through it. Slices are warped to the template, which evens out atrophy.";
  const controls = Object.entries({ Overlay: choice, Opacity: opacity, Brightness: brightness }).map(([name, input]) => element("label", {}, `${name} `, input));
  fill(
    section,
    element("div", { className: "controls" }, element("h2", {}, "Viewer"), ...controls),
    element("div", { className: "film" }, element("div", { className: "planes" }, ...canvases.map(({ canvas }) => canvas)), readout),
    element("figcaption", {}, legend, hint),
  );

  const hasScan = files.includes("wt1.nii.gz");
  const [anatomy, atlas] = await Promise.all([readMap(fileUrl(id, hasScan ? "wt1.nii.gz" : "wc1.nii.gz")), readAtlas(id, files)]);
  const [black, white] = hasScan ? [0.2, 1.2] : [0, 1.1];
  const offered = layers(id, result, files, atlas);
  /** @type {import("./layers.js").Layer | undefined} */
  let layer;
  let point = START;

  /** @param {number} index */
  const colour = (index) => {
    const grey = 255 * Math.max(0, Math.min(1, ((anatomy[index] ?? 0) * brightness.valueAsNumber - black) / (white - black)));
    const [red, green, blue, strength] = layer?.paint(index) ?? [0, 0, 0, 0];
    const share = Math.min(1, strength * opacity.valueAsNumber);
    return [grey + (red - grey) * share, grey + (green - grey) * share, grey + (blue - grey) * share, 255];
  };
  /** @param {number[]} to */
  const move = (to) => {
    point = /** @type {Voxel} */ (DIMS.map((size, axis) => Math.max(0, Math.min(size - 1, Math.round(to[axis] ?? 0)))));
    for (const { canvas, plane } of canvases) draw(canvas, plane, point, colour);
    const name = atlas.regions[(atlas.labels[indexOf(point)] ?? 0) - 1];
    const [region, value] = [name && result.regions?.[name], layer?.values?.[indexOf(point)]];
    const parts = [
      millimetres(point).map((mm, axis) => `${"xyz"[axis]} ${mm}`).join("  ") + " mm",
      name && `${words(name)}${region ? `: ${describeRegion(region)}` : ""}`,
      value !== undefined && `Value ${Number(value.toPrecision(3))}`,
    ];
    fill(readout, ...parts.map((part) => part && element("span", {}, part)));
  };
  const choose = async () => {
    const title = choice.value;
    const chosen = await offered.get(title)?.();
    if (title !== choice.value) return;
    layer = chosen;
    fill(legend, ...Object.entries(layer?.keys ?? {}).map(([key, text]) => element("span", { className: `key ${key}` }, text)));
    move(layer?.peak ?? point);
  };

  fill(choice, ...[...offered.keys()].map((title) => element("option", {}, title)));
  choice.value = hasScan ? "Tissues" : "None";
  choice.onchange = choose;
  opacity.oninput = brightness.oninput = () => move(point);
  for (const { canvas, plane } of canvases) steer(canvas, plane, () => point, move);
  await choose();
  section.dataset.ready = "";

  return (structure) => {
    const label = atlas.regions.findIndex((name) => structureOf(name) === structure) + 1;
    if (label) move(middleOf(atlas.labels, label));
  };
}

/** The region's own voxel that is nearest to its centroid. @param {Float32Array} labels @param {number} label */
function middleOf(labels, label) {
  /** @type {Voxel[]} */
  const voxels = [];
  labels.forEach((value, index) => value === label && voxels.push(voxelAt(index)));
  const centroid = DIMS.map((_, axis) => voxels.reduce((sum, voxel) => sum + (voxel[axis] ?? 0), 0) / voxels.length);
  /** @param {Voxel} voxel */
  const distance = (voxel) => Math.hypot(...centroid.map((at, axis) => at - (voxel[axis] ?? 0)));
  return voxels.reduce((best, voxel) => (distance(voxel) < distance(best) ? voxel : best), voxels[0] ?? START);
}

/**
 * @param {HTMLCanvasElement} canvas
 * @param {Plane} plane
 * @param {() => Voxel} point
 * @param {(to: number[]) => void} move
 */
function steer(canvas, { through, across, up }, point, move) {
  /** @param {Event} event @param {number} step */
  const stepThrough = (event, step) => {
    event.preventDefault();
    move(point().with(through, point()[through] + step));
  };
  canvas.onpointerdown = canvas.onpointermove = ({ buttons, offsetX, offsetY }) => {
    if (buttons !== 1) return;
    const column = (offsetX / canvas.clientWidth) * DIMS[across] - 0.5;
    const row = (offsetY / canvas.clientHeight) * DIMS[up] - 0.5;
    move(point().with(across, flip(across, column)).with(up, flip(up, row)));
  };
  canvas.onwheel = (event) => {
    if (document.activeElement === canvas) stepThrough(event, -Math.sign(event.deltaY));
  };
  canvas.onkeydown = (event) => {
    const step = { ArrowUp: 1, ArrowRight: 1, ArrowDown: -1, ArrowLeft: -1, PageUp: 10, PageDown: -10 }[event.key];
    if (step) stepThrough(event, step);
  };
}

/**
 * @param {HTMLCanvasElement} canvas
 * @param {Plane} plane
 * @param {Voxel} point
 * @param {(index: number) => number[]} colour
 */
function draw(canvas, { across, up, sides }, point, colour) {
  const slice = new ImageData(DIMS[across], DIMS[up]);
  /** @type {Voxel} */
  const voxel = [...point];
  for (let row = 0; row < slice.height; row++) {
    for (let column = 0; column < slice.width; column++) {
      voxel[across] = flip(across, column);
      voxel[up] = flip(up, row);
      slice.data.set(colour(indexOf(voxel)), 4 * (row * slice.width + column));
    }
  }
  const small = new OffscreenCanvas(slice.width, slice.height);
  small.getContext("2d")?.putImageData(slice, 0, 0);
  const context = canvas.getContext("2d");
  if (!context) return;
  const { width, height } = canvas;
  Object.assign(context, { imageSmoothingQuality: "high", font: "22px sans-serif", fillStyle: "#46eba0a0" });
  context.drawImage(small, 0, 0, width, height);

  const [x, y] = [(flip(across, point[across]) + 0.5) * PIXELS_PER_VOXEL, (flip(up, point[up]) + 0.5) * PIXELS_PER_VOXEL];
  for (const side of [-1, 1]) {
    context.fillRect(x + side * CROSSHAIR_GAP, y - 0.75, side * width, 1.5);
    context.fillRect(x - 0.75, y + side * CROSSHAIR_GAP, 1.5, side * height);
  }
  context.fillStyle = "#c8cdd4";
  context.fillText(sides[0], 40, height / 2 - 250);
  context.fillText(sides[1], width - 54, height / 2 - 250);
}
