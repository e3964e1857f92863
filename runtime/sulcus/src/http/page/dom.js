// Elements are built from nodes and strings, so outside text is never parsed as markup.

/** @typedef {Node | string | null | undefined | false} Child */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 * @param {Child[]} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function element(tag, properties = {}, ...children) {
  const made = document.createElement(tag);
  Object.assign(made, properties);
  fill(made, ...children);
  return made;
}

/**
 * @param {string} tag
 * @param {Record<string, string | number>} attributes
 * @param {Child[]} children
 */
export function shape(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, String(value));
  fill(made, ...children);
  return made;
}

/**
 * Replaces an element's children, leaving out the absent ones.
 * @param {Element} parent
 * @param {Child[]} children
 */
export function fill(parent, ...children) {
  parent.replaceChildren(...children.flatMap((child) => (child ? [child] : [])));
}

/**
 * An element that must be there.
 * @template {Element} T
 * @param {string} selector
 * @param {new () => T} type
 * @param {ParentNode} within
 */
export function find(selector, type, within = document) {
  const found = within.querySelector(selector);
  if (!(found instanceof type)) throw new Error(`The page has no ${selector}.`);
  return found;
}

/** Shows a fault above the page, or with "" clears it. @param {string} text */
export function warn(text) {
  Object.assign(find("#alert", HTMLElement), { textContent: text, hidden: !text });
}

/** `hippocampus_left` as "Hippocampus left". @param {string} name */
export function words(name) {
  const spaced = name.replaceAll("_", " ").replace(/\b(csf|t1|[ivx]+)\b/g, (word) => word.toUpperCase());
  return spaced.charAt(0).toUpperCase() + spaced.slice(1);
}

/** @param {number} count @param {string} noun */
export const plural = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

/** @param {{ml: number, z: number | null}} region */
export function describeRegion({ ml, z }) {
  const score = z?.toLocaleString("en", { minimumFractionDigits: 1, maximumFractionDigits: 1, signDisplay: "exceptZero" });
  return `${ml.toFixed(2)} ml${score ? `, z ${score.replace("-", "−")}` : ""}`;
}
