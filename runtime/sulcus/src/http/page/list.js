// The searchable list of scans, a page at a time.
import { json } from "./api.js";
import { element, fill, find, plural, warn, words } from "./dom.js";

/** @typedef {import("./api.js").Summary} Summary */

const TYPING_MS = 150;
const STATES = /** @type {const} */ (["", "queued", "done", "refused", "skipped", "failed"]);
const search = find("#search", HTMLInputElement);
const newer = find("#newer", HTMLButtonElement);
const older = find("#older", HTMLButtonElement);
const retryFailed = find("#retry-failed", HTMLButtonElement);
const times = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });

let state = "";
/** The cursor of each page that has been turned to. @type {string[]} */
let cursors = [];
let [latestRequest, shown, typing] = [0, "", 0];

const filters = STATES.map((name) => {
  const count = element("small");
  const button = element("button", { onclick: () => choose(name) }, words(name || "all"), " ", count);
  button.ariaPressed = String(name === state);
  return { name, button, count };
});
fill(find("#filters", HTMLElement), ...filters.map(({ button }) => button));

/** @param {string} chosen */
function choose(chosen) {
  [state, cursors] = [chosen, []];
  for (const { name, button } of filters) button.ariaPressed = String(name === state);
  return refreshList();
}

/** @param {import("./api.js").Status} status */
export function showTotals({ totals, queued, running }) {
  const counts = { ...totals, queued };
  const all = Object.values(counts).reduce((sum, count) => sum + count, running.length);
  for (const { name, count } of filters) count.textContent = (name ? (counts[name] ?? 0) : all).toLocaleString("en");
  retryFailed.hidden = !totals.failed;
}

export async function refreshList() {
  const given = Object.entries({ q: search.value, status: state, cursor: cursors.at(-1) ?? "" });
  const query = new URLSearchParams(given.filter(([, value]) => value));
  const request = ++latestRequest;
  /** @type {{scans: Summary[], next: string | null}} */
  const page = await json(`api/scans?${query}`);
  const content = `${query}${JSON.stringify(page)}`;
  // Rows are kept while they are unchanged, and with them the user's focus and selection.
  if (request !== latestRequest || content === shown) return;
  shown = content;

  fill(find("#list tbody", HTMLElement), ...page.scans.map(row));
  const textContent = query.size ? "No scan matches." : "No scans yet. Drop one here, or in a watched folder.";
  Object.assign(find("#empty", HTMLElement), { hidden: page.scans.length > 0, textContent });
  [newer.disabled, older.disabled] = [cursors.length === 0, !page.next];
  find(".paging", HTMLElement).hidden = newer.disabled && older.disabled;
  older.onclick = () => turn([...cursors, page.next ?? ""]);
}

/** @param {string[]} to */
async function turn(to) {
  cursors = to;
  newer.disabled = older.disabled = true;
  await refreshList();
  search.scrollIntoView({ block: "nearest" });
}

/** @param {Summary} scan */
export const badge = ({ status }) => element("span", { className: `badge ${status}` }, words(status));

/** Files are often all named alike, so their folder is kept too, unless the daemon made it. @param {Summary} scan */
export const shortName = ({ path }) => path.replace(/^.*\/uploads\/[\dT-]+\//, "").split("/").slice(-2).join("/");

/** @param {Summary} scan */
export function retryButton({ id, status }) {
  const button = element("button", {}, "Retry");
  button.onclick = async () => {
    button.disabled = true;
    const { queued } = await json("api/retry", { ids: [id] }).finally(() => (button.disabled = false));
    warn(queued ? "" : "That scan's files are gone. Send it again.");
  };
  return ["failed", "refused", "skipped"].includes(status) && button;
}

/** @param {Summary} scan */
function row(scan) {
  const { id, path, other_paths, series_description, reason, scores, flags, superseded_by, time } = scan;
  const where = [series_description, path, other_paths.length && `and ${plural(other_paths.length, "other path")}`];
  const outcome = [
    ...Object.entries(scores).map(([name, score]) => element("span", { className: "pair" }, `${name} `, element("b", {}, score.toFixed(2)))),
    scan.status === "done" && Object.keys(scores).length === 0 && element("span", { className: "pair" }, "No plugin gave a score."),
    ...flags.map((flag) => element("span", { className: "badge flag" }, words(flag))),
    reason && element("span", {}, `${reason.message} `, element("code", {}, reason.code)),
    superseded_by && element("a", { href: `#/scans/${superseded_by}` }, "Superseded"),
  ];
  return element(
    "tr",
    {},
    element("td", {}, badge(scan)),
    element("td", {}, element("a", { href: `#/scans/${id}` }, shortName(scan)), element("small", { title: path }, where.filter(Boolean).join(" · "))),
    element("td", {}, element("div", { className: "outcome" }, ...outcome)),
    element("td", {}, element("time", { dateTime: time, title: time }, times.format(new Date(time))), element("small", { className: "id" }, id)),
    element("td", {}, retryButton(scan)),
  );
}

search.oninput = () => {
  clearTimeout(typing);
  typing = window.setTimeout(() => choose(state), TYPING_MS);
};
newer.onclick = () => turn(cursors.slice(0, -1));
retryFailed.onclick = async () => warn((await json("api/retry", {})).queued ? "" : "The failed scans' files are gone. Send them again.");
