// Times the API and the page over many results: the demo head's, and small copies of it under other ids.
// Usage: node benchmarks/web.js [RESULTS=100000] [FOLDER]. A folder that an earlier run filled is used again.
import { spawn } from "node:child_process";
import { createHash } from "node:crypto";
import { once } from "node:events";
import { existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { launch } from "../tests/browser/browser.js";

const RUNS = 7;
const count = Number(process.argv[2] ?? 100_000);
const folder = process.argv[3] ?? mkdtempSync(join(tmpdir(), "sulcus-web-"));
const program = join(import.meta.dirname, "../target/release/sulcus");
/** @param {string} path */
const read = (path) => readFileSync(join(folder, path), "utf8");

/** @param {string[]} args */
async function serve(...args) {
  const child = spawn(program, ["serve", "--http", "127.0.0.1:0", ...args], { cwd: folder, stdio: ["ignore", "ignore", "pipe"] });
  process.on("exit", () => child.kill());
  await new Promise((ready, failed) => {
    child.stderr.on("data", (text) => String(text).includes("Ready.") && ready(null));
    child.on("exit", () => failed(new Error("The daemon ended.")));
  });
  const [{ url }, token] = [JSON.parse(read("state/http.json")), read("state/token").trim()];
  /** @param {string} path */
  const get = async (path) => {
    const response = await fetch(url + path, { headers: { Authorization: `Bearer ${token}` } });
    if (!response.ok) throw new Error(`${path}: ${await response.text()}`);
    return response.text();
  };
  /** @param {number} total */
  const untilResults = async (total) => {
    while (Object.values(JSON.parse(await get("/api/status")).totals).reduce((a, b) => a + b) < total) await sleep(100);
  };
  return { url, token, get, untilResults, stop: () => (child.kill(), once(child, "exit")) };
}

async function fill() {
  mkdirSync(folder, { recursive: true });
  const daemon = await serve("--demo");
  await daemon.untilResults(1);
  const { result } = JSON.parse(await daemon.get(`/api/scans/${JSON.parse(await daemon.get("/api/scans")).scans[0].id}`));
  await daemon.stop();
  // The index holds neither regions nor cards, which would only fill the disk.
  const plugins = Object.fromEntries(Object.entries(result.plugins).map(([name, plugin]) => [name, { ...plugin, card: "", findings: [] }]));
  for (let n = 1; n < count; n++) {
    const fingerprint = createHash("sha256").update(String(n)).digest("hex");
    const id = `${fingerprint.slice(0, 12)}-${fingerprint.slice(12, 24)}`;
    const uid = `1.3.46.670589.11.${BigInt(`0x${fingerprint.slice(0, 28)}`)}`;
    const source = { path: `/srv/archive/site-${n % 40}/Patient_${n}/T1_MPRAGE`, kind: "dicom", files: 176, fingerprint, study_uid: `${uid}.1`, series_uid: `${uid}.2`, series_description: "T1 MPRAGE SAG" };
    const finished = new Date(Date.parse(result.provenance.finished) - n * 60_000);
    const outcome = n % 20 ? { plugins } : { plugins: {}, status: "refused", reason: { code: "slices_too_thick", message: "The slices are too thick." } };
    mkdirSync(join(folder, "results", id));
    const record = { ...result, id, source, regions: {}, ...outcome, provenance: { ...result.provenance, finished } };
    writeFileSync(join(folder, "results", id, "result.json"), JSON.stringify(record));
  }
}

/** @param {string} what @param {() => Promise<unknown>} work @param {() => Promise<unknown>} [prepare] */
async function time(what, work, prepare, runs = RUNS) {
  const times = [];
  for (let run = 0; run < runs; run++) {
    await prepare?.();
    const start = performance.now();
    await work();
    times.push(performance.now() - start);
  }
  console.log(`${what.padEnd(44)}${times.sort((a, b) => a - b)[runs >> 1]?.toFixed(1).padStart(9)} ms`);
}

if (!existsSync(join(folder, "results"))) await fill();
const started = Date.now();
const daemon = await serve();
await daemon.untilResults(count);
// A daemon begins by rewriting results.csv from the index that searches read.
while (statSync(join(folder, "results/results.csv")).mtimeMs < started) await sleep(100);
const { id } = JSON.parse(await daemon.get("/api/scans?limit=1")).scans[0];
console.log(`${count} results, median of ${RUNS}`);
const searches = ["", "?status=refused", "?status=failed", "?q=site-7/", "?q=nobody", "?q=müller"];
const details = ["", "/html", "/norms", "/files/report.html"];
for (const path of ["/api/status", "/metrics", ...searches.map((query) => `/api/scans${query}`), ...details.map((part) => `/api/scans/${id}${part}`)]) {
  await time(`GET ${path.replace(id, "ID")}`, () => daemon.get(path));
}
await time("GET /api/export, once", () => daemon.get("/api/export"), undefined, 1);

const browser = await launch();
const page = await browser.newPage();
/** @param {string} hash @param {string} selector */
const open = (hash, selector) => page.goto(`${daemon.url}/#${hash}`).then(() => page.waitForFunction((s) => document.querySelector(s), selector));
const leave = () => page.goto("about:blank");
await time("Page: open the list", () => open(`token=${daemon.token}`, "#list tbody tr"), leave);
await time("Page: open a scan, with its viewer", () => open(`/scans/${id}`, "#viewer[data-ready]"), leave);
const step = () => page.locator("canvas").first().evaluate((canvas) => canvas.dispatchEvent(new KeyboardEvent("keydown", { key: "ArrowUp" })));
await time("Page: step one slice", step);
await browser.close();
await daemon.stop();
if (!process.argv[3]) rmSync(folder, { recursive: true });
