// Sends dropped or chosen files, with the folders that they lie in, as one form.
import { Refusal, authorization, hasToken, message } from "./api.js";
import { element, fill, find, plural } from "./dom.js";

/** @typedef {{file: File, path: string}} Picked */

const LINKS_SHOWN = 3;
const form = find("#upload", HTMLFormElement);
const progress = find("progress", HTMLProgressElement, form);
const outcome = find("#uploaded", HTMLElement);
let maxBytes = Infinity;
let sending = Promise.resolve();

/** @param {number} bytes */
export function setUploadLimit(bytes) {
  maxBytes = bytes;
}

/** @param {FileSystemEntry} entry @returns {Promise<Picked[]>} */
async function walk(entry) {
  if (entry.isFile) {
    const file = await new Promise((done, failed) => /** @type {FileSystemFileEntry} */ (entry).file(done, failed));
    return [{ file, path: entry.fullPath }];
  }
  const reader = /** @type {FileSystemDirectoryEntry} */ (entry).createReader();
  const batches = [];
  for (;;) {
    // A reader gives about a hundred entries a call.
    /** @type {FileSystemEntry[]} */
    const entries = await new Promise((done, failed) => reader.readEntries(done, failed));
    if (entries.length === 0) return batches.flat(2);
    batches.push(await Promise.all(entries.map(walk)));
  }
}

/**
 * `fetch` cannot report an upload's progress.
 * @param {FormData} body
 * @returns {Promise<{ids: string[], ignored: number}>}
 */
function post(body) {
  return new Promise((done, failed) => {
    const request = new XMLHttpRequest();
    request.open("POST", "api/scans");
    request.setRequestHeader("Authorization", authorization());
    request.upload.onprogress = ({ loaded, total }) => (progress.value = loaded / total);
    request.onerror = () => failed(new Error("The upload broke off. Send it again."));
    request.onload = () =>
      request.status === 202 ? done(JSON.parse(request.responseText)) : failed(new Refusal(request.status, request.responseText));
    request.send(body);
  });
}

/** @param {Promise<Picked[]>} picking @param {FormData} body */
async function send(picking, body) {
  try {
    const files = await picking;
    const bytes = files.reduce((sum, { file }) => sum + file.size, 0);
    if (bytes > maxBytes) throw new Error(`That is ${Math.ceil(bytes / 1e6)} MB, and the limit is ${maxBytes / 1e6} MB. Send less at once.`);
    for (const { file, path } of files) body.append("file", file, path);
    Object.assign(progress, { hidden: false, value: 0 });
    Object.assign(outcome, { className: "", textContent: `Sending ${plural(files.length, "file")}…` });
    const { ids, ignored } = await post(body);
    const links = ids.slice(0, LINKS_SHOWN).flatMap((id) => [" ", element("a", { href: `#/scans/${id}`, className: "id" }, id)]);
    fill(outcome, `Took ${plural(ids.length, "scan")}`, ignored > 0 && `, and ignored ${plural(ignored, "other file")}`, ".", ...links);
  } catch (error) {
    Object.assign(outcome, { className: "caution", textContent: message(error) });
  }
  progress.hidden = true;
}

/** @param {Promise<Picked[]>} picking */
function enqueue(picking) {
  if (!form.reportValidity()) return;
  const body = new FormData(form);
  // One person's age and sex must not pass to the next upload.
  form.reset();
  sending = sending.then(() => send(picking, body));
}

for (const kind of ["files", "folder"]) {
  const input = find(`#picked-${kind}`, HTMLInputElement);
  find(`#choose-${kind}`, HTMLButtonElement).onclick = () => input.click();
  input.onchange = () =>
    enqueue(Promise.resolve([...(input.files ?? [])].map((file) => ({ file, path: file.webkitRelativePath || file.name }))));
}
form.addEventListener("submit", (event) => event.preventDefault());

/** @param {DragEvent} event */
const holdsFiles = (event) => hasToken() && event.dataTransfer?.types.includes("Files");

addEventListener("dragover", (event) => {
  if (!holdsFiles(event)) return;
  event.preventDefault();
  document.body.classList.add("dropping");
});
addEventListener("dragleave", () => document.body.classList.remove("dropping"));
addEventListener("drop", (event) => {
  if (!holdsFiles(event)) return;
  event.preventDefault();
  document.body.classList.remove("dropping");
  location.hash = "#/";
  const dropped = [...(event.dataTransfer?.items ?? [])].map((item) => {
    const [entry, file] = [item.webkitGetAsEntry(), item.getAsFile()];
    return entry ? walk(entry) : file ? [{ file, path: file.name }] : [];
  });
  enqueue(Promise.all(dropped).then((lists) => lists.flat()));
});
