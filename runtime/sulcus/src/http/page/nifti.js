// Reads the maps that Sulcus writes: gzipped, little-endian NIfTI-1 on SPM's grid.
import { request } from "./api.js";

/** @typedef {[number, number, number]} Voxel */

/** @type {Voxel} */
export const DIMS = [121, 145, 121];
const ARRAYS = new Map(Object.entries({ 2: Uint8Array, 4: Int16Array, 16: Float32Array, 512: Uint16Array }));

/** A voxel's place in memory. @param {Voxel} voxel */
export const indexOf = ([i, j, k]) => (k * DIMS[1] + j) * DIMS[0] + i;

/** Template millimetres, growing to the right, front and top. @param {Voxel} voxel */
export const millimetres = ([i, j, k]) => [90 - 1.5 * i, 1.5 * j - 126, 1.5 * k - 72];

/** @param {number} index @returns {Voxel} */
export const voxelAt = (index) => [index % DIMS[0], Math.floor(index / DIMS[0]) % DIMS[1], Math.floor(index / (DIMS[0] * DIMS[1]))];

/** @param {string} url */
export async function readMap(url) {
  const unzipped = (await request(url)).body?.pipeThrough(new DecompressionStream("gzip"));
  const bytes = await new Response(unzipped).arrayBuffer();
  const header = new DataView(bytes);
  const Stored = ARRAYS.get(String(header.getInt16(70, true)));
  if (!Stored || DIMS.some((size, axis) => header.getInt16(42 + 2 * axis, true) !== size)) {
    throw new Error("A map is not as Sulcus wrote it.");
  }
  const values = new Float32Array(new Stored(bytes, header.getFloat32(108, true), DIMS[0] * DIMS[1] * DIMS[2]));
  const step = header.getFloat32(112, true) || 1;
  for (let index = 0; index < values.length; index++) values[index] = (values[index] ?? 0) * step;
  return values;
}
