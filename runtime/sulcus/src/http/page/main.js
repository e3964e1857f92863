// Signs in, follows the address, and asks the daemon once a second what has changed.
import { Refusal, hasToken, json, message, setToken } from "./api.js";
import { find, warn } from "./dom.js";
import { refreshList, showTotals } from "./list.js";
import { showQueue } from "./queue.js";
import { closeScan, refreshScan } from "./scan.js";
import { setUploadLimit } from "./upload.js";

const POLL_MS = 1000;
const signIn = find("#sign-in", HTMLFormElement);
const signOut = find("#sign-out", HTMLButtonElement);
const pulse = find("#pulse", HTMLElement);

/** @type {number | null} */
let shownRevision = null;
let polling = false;

const openScan = () => location.hash.match(/^#\/scans\/([\w.-]+)$/)?.[1];

function route() {
  const token = location.hash.match(/^#token=(.+)$/)?.[1];
  if (token) {
    setToken(token);
    history.replaceState(null, "", "#/");
  }
  signIn.hidden = hasToken();
  signOut.hidden = pulse.hidden = !hasToken();
  find("#scans", HTMLElement).hidden = !hasToken() || Boolean(openScan());
  find("#scan", HTMLElement).hidden = !hasToken() || !openScan();
  closeScan();
  warn("");
  shownRevision = null;
  void poll();
}

async function poll() {
  if (polling || !hasToken()) return;
  polling = true;
  const address = location.hash;
  try {
    /** @type {import("./api.js").Status} */
    const status = await json("api/status");
    Object.assign(pulse, status.paused ? { className: "paused", textContent: "Intake paused" } : { className: "live", textContent: "Live" });
    showQueue(status);
    showTotals(status);
    setUploadLimit(status.max_upload_bytes);
    if (status.revision !== shownRevision) {
      shownRevision = status.revision;
      const id = openScan();
      await (id ? refreshScan(id) : refreshList());
    }
  } catch (error) {
    report(error);
  }
  polling = false;
  if (address !== location.hash) await poll();
}

/** @param {unknown} error */
function report(error) {
  if (error instanceof Refusal && error.status === 401) {
    setToken(null);
    route();
    warn("That is not this daemon's token.");
  } else if (error instanceof Refusal && error.status < 502) {
    warn(error.message);
  } else {
    Object.assign(pulse, { className: "lost", textContent: "No answer from the daemon", title: message(error) });
    shownRevision = null;
  }
}

signIn.addEventListener("submit", (event) => {
  event.preventDefault();
  setToken(find("input", HTMLInputElement, signIn).value);
  signIn.reset();
  route();
});
signOut.onclick = () => {
  setToken(null);
  location.reload();
};
addEventListener("hashchange", route);
addEventListener("storage", route);
addEventListener("unhandledrejection", (event) => warn(message(event.reason)));
setInterval(() => document.hidden || poll(), POLL_MS);
route();
