// One scan: the report's sections from the daemon, made interactive.
import { fileUrl, json, request, scanUrl } from "./api.js";
import { element, fill, find } from "./dom.js";
import { badge, retryButton, shortName } from "./list.js";
import { showNorms } from "./norms.js";
import { addThresholdSlider } from "./threshold.js";
import { showViewer } from "./viewer.js";

/** @typedef {import("./api.js").Detail} Detail */

const view = find("#scan", HTMLElement);
let [shown, visit] = ["", 0];

export function closeScan() {
  [shown, visit] = ["", visit + 1];
  view.replaceChildren();
}

/** @param {string} id */
export async function refreshScan(id) {
  const thisVisit = visit;
  /** @type {Detail} */
  const detail = await json(scanUrl(id));
  if (JSON.stringify(detail) === shown) return;
  const { scan, result, files } = detail;
  const sections = element("div");
  // The daemon escapes all outside text in these sections, and the content policy stops any script.
  if (result) sections.innerHTML = await (await request(`${scanUrl(id)}/html`)).text();
  if (thisVisit !== visit) return;
  shown = JSON.stringify(detail);

  const report = element("a", { className: "button primary", href: `report#${id}`, target: "_blank" }, "Open the report");
  const title = element("h1", {}, element("a", { href: "#/" }, "Scans"), " / ", shortName(scan));
  const pending = scan.status === "queued" || scan.status === "running";
  fill(
    view,
    element("div", { className: "controls heading" }, title, badge(scan), element("code", {}, id), retryButton(scan), files.includes("report.html") && report),
    scan.reason && element("p", { className: "panel reason" }, `${scan.reason.message} `, element("code", {}, scan.reason.code)),
    pending && element("p", { className: "panel reason" }, "The result will appear here when it is ready."),
    sections,
  );
  if (!result) return;
  const buttons = element("div", { className: "controls" }, ...files.map((name) => downloadButton(id, name)));
  fill(find("#files", HTMLElement, sections), element("h2", {}, "Files"), buttons);
  if (sections.querySelector("#viewer")) await animate(sections, id, result, files);
}

/**
 * @param {HTMLElement} sections
 * @param {string} id
 * @param {import("./api.js").Result} result
 * @param {string[]} files
 */
async function animate(sections, id, result, files) {
  for (const tile of sections.querySelectorAll("article")) {
    const plugin = result.plugins[tile.dataset.plugin ?? ""];
    if (plugin) addThresholdSlider(tile, plugin);
  }
  // An explanation of an earlier score stays in the folder, but has no section.
  const explained = [...sections.querySelectorAll("section")].map(({ dataset }) => `explain-${dataset.explains}.nii.gz`);
  const maps = files.filter((name) => !name.startsWith("explain-") || explained.includes(name));
  const norms = find("#norms", HTMLElement, sections);
  const [goTo, chart] = await Promise.all([showViewer(find("#viewer", HTMLElement, sections), id, result, maps), showNorms(norms, id, result)]);
  for (const row of sections.querySelectorAll("tr")) {
    const [structure, heading] = [row.dataset.region, row.cells[0]];
    if (!structure || !heading) continue;
    const onclick = () => {
      goTo(structure);
      chart(structure);
      norms.scrollIntoView({ block: "nearest", behavior: "smooth" });
    };
    fill(heading, element("button", { className: "link", onclick }, heading.textContent));
  }
}

/** @param {string} id @param {string} name */
function downloadButton(id, name) {
  const onclick = async () => {
    const href = URL.createObjectURL(await (await request(fileUrl(id, name))).blob());
    element("a", { href, download: `${id}-${name}` }).click();
    URL.revokeObjectURL(href);
  };
  return element("button", { onclick }, name);
}
