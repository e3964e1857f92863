// What the viewer can lay over the anatomy. The colours are the report's.
import { fileUrl, json } from "./api.js";
import { DIMS, readMap, voxelAt } from "./nifti.js";

/**
 * @typedef {[red: number, green: number, blue: number, opacity: number]} Paint
 *
 * @typedef {object} Layer
 * @property {(index: number) => Paint} paint
 * @property {Record<string, string>} keys The legend: text by style class.
 * @property {Float32Array} [values] Shown under the cursor.
 * @property {import("./nifti.js").Voxel} [peak] Where to look first.
 *
 * @typedef {{regions: string[], labels: Float32Array}} Atlas
 */

/** @type {Paint} */
const CLEAR = [0, 0, 0, 0];
const FULL_Z = 4;

/**
 * The regions as they were measured: the scan's own labels where it has them, and otherwise the atlas's.
 * @param {string} id
 * @param {string[]} files
 * @returns {Promise<Atlas>}
 */
export async function readAtlas(id, files) {
  const hasOwn = files.includes("wlabels.nii.gz");
  /** @type {[{regions: string[], numbers: number[]}, Float32Array]} */
  const [{ regions, numbers }, stored] = await Promise.all([
    json("api/atlas"),
    readMap(hasOwn ? fileUrl(id, "wlabels.nii.gz") : "api/atlas/labels.nii.gz"),
  ]);
  if (!hasOwn) return { regions, labels: stored };
  // A structure on the midline has one number for its two halves. The right ones come first among the regions.
  const onRight = new Map(numbers.map((number) => [number, numbers.indexOf(number) + 1]));
  const onLeft = new Map(numbers.map((number, index) => [number, index + 1]));
  const labels = stored.map((number, index) => (index % DIMS[0] < DIMS[0] / 2 ? onRight : onLeft).get(number) ?? 0);
  return { regions, labels };
}

/** Red to yellow above zero and blue to cyan below. @param {number} share From -1 to 1. @returns {Paint} */
function heat(share) {
  const size = Math.min(1, Math.abs(share));
  const [strength, opacity] = [Math.max(0, 2 * size - 1), Math.min(1, Math.max(0, (size - 0.08) * 3)) * 1.6];
  return share > 0
    ? [255, 70 + 170 * strength, 30 + 50 * strength, opacity]
    : [30 + 90 * strength, 130 + 125 * strength, 255, opacity];
}

/** @param {Float32Array} values @param {Record<string, string>} keys @returns {Layer} */
function heatLayer(values, keys) {
  let [peak, size] = [values.length >> 1, Number.MIN_VALUE];
  values.forEach((value, index) => {
    if (Math.abs(value) > size) [peak, size] = [index, Math.abs(value)];
  });
  return { paint: (index) => heat((values[index] ?? 0) / size), keys, values, peak: voxelAt(peak) };
}

/**
 * Each layer that this result offers, by its title. None is read until it is chosen.
 * @param {string} id
 * @param {import("./api.js").Result} result
 * @param {string[]} files
 * @param {Atlas} atlas
 */
export function layers(id, result, files, { regions, labels }) {
  /** @param {string} name */
  const read = (name) => readMap(fileUrl(id, name));
  /** @param {Paint[]} paints @param {Layer["keys"]} keys @returns {Layer} */
  const byRegion = (paints, keys) => ({ paint: (index) => paints[(labels[index] ?? 0) - 1] ?? CLEAR, keys });
  /** @type {Map<string, () => Promise<Layer>>} */
  const all = new Map();

  all.set("Tissues", async () => {
    const [grey, csf] = await Promise.all([read("wc1.nii.gz"), files.includes("wc3.nii.gz") ? read("wc3.nii.gz") : null]);
    /** @param {number} index @returns {Paint} */
    const paint = (index) => {
      const [g, c] = [grey[index] ?? 0, csf?.[index] ?? 0];
      const share = g / (g + c || 1);
      return [50 + 205 * share, 140 + 10 * share, 255 - 215 * share, g + c];
    };
    return { paint, keys: { "grey-matter": "Grey matter", ...(csf && { csf: "CSF" }) } };
  });
  all.set("Regions", async () => {
    /** @param {number} label @param {number} turn */
    const channel = (label, turn) => 150 + 105 * Math.sin(label * 2.4 + turn * 2.1);
    return byRegion(regions.map((_, label) => [channel(label, 0), channel(label, 1), channel(label, 2), 1]), {});
  });
  const scores = regions.map((name) => result.regions?.[name]?.z ?? 0);
  if (scores.some(Boolean)) {
    const paints = scores.map((z) => (Math.abs(z) < 1 ? CLEAR : heat(z / FULL_Z)));
    all.set("Regions by z-score", async () => byRegion(paints, { positive: "1 SD or more above the norm", negative: "1 SD or more below" }));
  }
  all.set("Grey-matter volume (mwc1)", async () => {
    const values = await read("mwc1.nii.gz");
    return { paint: (index) => heat((values[index] ?? 0) / 1.4), keys: { positive: "More volume is more yellow" }, values };
  });
  for (const [name, { map }] of Object.entries(result.plugins)) {
    const explanation = `explain-${name}.nii.gz`;
    if (map) all.set(`Map from ${name}`, async () => heatLayer(await read(map), { positive: "Above zero", negative: "Below zero" }));
    if (files.includes(explanation)) {
      const keys = { positive: "Blanking raises the score", negative: "Blanking lowers it" };
      all.set(`Explanation of ${name}`, async () => heatLayer(await read(explanation), keys));
    }
  }
  all.set("None", async () => ({ paint: () => CLEAR, keys: {} }));
  return all;
}
