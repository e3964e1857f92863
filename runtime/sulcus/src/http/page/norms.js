// A region's volume against the norms by age, left beside right.
import { json, scanUrl } from "./api.js";
import { describeRegion, element, fill, shape, words } from "./dom.js";

/**
 * @typedef {object} Norms
 * @property {string} name
 * @property {number} people
 * @property {[number, number]} measured_years
 * @property {number[]} ages_years
 * @property {Record<string, [number, number, number][]>} regions_ml At each age, the volumes with z of -2, 0 and 2.
 */

const [WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM] = [560, 220, 44, 12, 10, 26];

/** @param {string} region */
export const structureOf = (region) => region.replace(/_(left|right)$/, "");

/**
 * @param {HTMLElement} section
 * @param {string} id
 * @param {import("./api.js").Result} result
 * @returns {Promise<(structure: string) => void>} Charts another structure.
 */
export async function showNorms(section, id, { regions = {}, subject, provenance }) {
  const scored = Object.entries(regions).filter(([, { z }]) => z !== null);
  section.hidden = scored.length === 0;
  if (section.hidden) return () => {};
  /** @type {Norms} */
  const norms = await json(`${scanUrl(id)}/norms`);
  // There are no curves for volumes of an older method.
  section.hidden = Object.keys(norms.regions_ml).length === 0;
  if (section.hidden) return () => {};
  const structures = [...new Set(scored.map(([name]) => structureOf(name)))];
  const choice = element("select", { ariaLabel: "Region" }, ...structures.map((value) => element("option", { value }, words(value))));
  const charts = element("div", { className: "halves" });

  /** @param {string} structure */
  const show = (structure) => {
    choice.value = structure;
    const sides = scored.filter(([name]) => structureOf(name) === structure && norms.regions_ml[name]);
    const values = sides.flatMap(([name, { ml }]) => [ml, ...(norms.regions_ml[name] ?? []).flat()]);
    const figures = sides.map(([name, region]) => {
      const caption = element("figcaption", {}, element("b", {}, words(name)), ` ${describeRegion(region)}`);
      return element("figure", {}, caption, chart(norms, name, region.ml, subject.age, values));
    });
    fill(charts, ...figures);
  };
  choice.addEventListener("change", () => show(choice.value));
  show(structures.find((name) => name === "hippocampus") ?? choice.value);

  const [youngest, oldest] = norms.measured_years.map(Math.round);
  const note =
    `The median and 2 SD either side, in healthy people of this head size${subject.sex ? " and sex" : ""}. ` +
    `The level rests on ${norms.people} people aged ${youngest} to ${oldest}; the paler part follows published curves alone.` +
    (subject.age === null ? " The age is unknown, so this volume is drawn as a line." : "");
  fill(
    section,
    element("div", { className: "controls" }, element("h2", {}, "Against the norms, by age"), choice),
    norms.name !== provenance.norms && element("p", { className: "caution" }, "The norms have changed since these z-scores were made."),
    charts,
    element("p", { className: "note" }, note),
  );
  return show;
}

/**
 * @param {Norms} norms
 * @param {string} name
 * @param {number} ml
 * @param {number | null} age
 * @param {number[]} values Every volume that the scale must hold.
 */
function chart({ ages_years, measured_years, regions_ml }, name, ml, age, values) {
  const [least, most] = [Math.min(...values), Math.max(...values)];
  const rough = (most - least) / 5;
  const step = [1, 2, 5, 10].map((size) => size * 10 ** Math.floor(Math.log10(rough))).find((size) => size >= rough) ?? 1;
  const [low, high] = [Math.floor(least / step), Math.ceil(most / step)];
  const [first = 18, last = 100] = [ages_years[0], ages_years.at(-1)];
  /** @param {number} years */
  const x = (years) => LEFT + ((Math.min(years, last) - first) / (last - first)) * (WIDTH - LEFT - RIGHT);
  /** @param {number} volume */
  const y = (volume) => TOP + ((high - volume / step) / (high - low)) * (HEIGHT - TOP - BOTTOM);

  const curve = (regions_ml[name] ?? []).map((volumes, index) => ({ years: ages_years[index] ?? 0, volumes }));
  /** @param {typeof curve} part @param {0 | 1 | 2} which */
  const points = (part, which) => part.map(({ years, volumes }) => `${x(years)},${y(volumes[which])}`);
  /** @param {typeof curve} part */
  const band = (part) => shape("polygon", { class: "band", points: [...points(part, 0), ...points(part, 2).reverse()].join(" ") });
  const levels = Array.from({ length: high - low + 1 }, (_, index) => (low + index) * step);

  return shape(
    "svg",
    { class: "chart", viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": `${words(name)} against age` },
    ...levels.flatMap((volume) => [
      shape("line", { class: "grid", x1: LEFT, x2: WIDTH - RIGHT, y1: y(volume), y2: y(volume) }),
      shape("text", { x: LEFT - 6, y: y(volume) + 4, "text-anchor": "end" }, `${Number(volume.toPrecision(4))}${volume === high * step ? " ml" : ""}`),
    ]),
    ...[20, 30, 40, 50, 60, 70, 80, 90].map((years) => shape("text", { x: x(years), y: HEIGHT - 8, "text-anchor": "middle" }, String(years))),
    shape("text", { x: WIDTH - RIGHT, y: HEIGHT - 8, "text-anchor": "end" }, "years"),
    band(curve),
    band(curve.filter(({ years }) => years >= measured_years[0] && years <= measured_years[1])),
    shape("polyline", { class: "median", points: points(curve, 1).join(" ") }),
    age === null
      ? shape("line", { class: "person", x1: LEFT, x2: WIDTH - RIGHT, y1: y(ml), y2: y(ml) })
      : shape("circle", { class: "person", cx: x(age), cy: y(ml), r: 5 }),
  );
}
