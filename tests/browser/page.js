// Uses the page as a person would, against a daemon that holds only the demo head, explained for `ad`.
// Usage: node page.js DAEMON_FOLDER [SCREENSHOT_FOLDER]
import assert from "node:assert/strict";
import { copyFileSync, mkdirSync, readFileSync, readdirSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { launch } from "./browser.js";

const [folder = ".", screenshots] = process.argv.slice(2).map((path) => resolve(path));
const { url } = JSON.parse(readFileSync(join(folder, "state/http.json"), "utf8"));
const token = readFileSync(join(folder, "state/token"), "utf8").trim();
const id = readdirSync(join(folder, "results")).find((name) => !name.includes(".")) ?? "";
const result = JSON.parse(readFileSync(join(folder, "results", id, "result.json"), "utf8"));
const MARKUP = "<img src=x onerror=alert(1)>";

const browser = await launch();
const context = await browser.newContext({ viewport: { width: 1360, height: 900 } });
context.setDefaultTimeout(240_000);
/** @type {string[]} */
const faults = [];
context.on("weberror", (error) => faults.push(error.error().message));
context.on("console", (line) => line.type() === "error" && !/status of 4\d\d/.test(line.text()) && faults.push(line.text()));
context.on("request", (request) => /^(data|blob):/.test(request.url()) || request.url().startsWith(url) || faults.push(request.url()));
const page = await context.newPage();
const rows = page.locator("#list tbody tr");

/** @param {string} name */
const photograph = (name, of = page) => screenshots && of.screenshot({ path: join(screenshots, `${name}.png`), fullPage: true });
/** @param {number} count */
const rowsBecome = (count) => page.waitForFunction((count) => document.querySelectorAll("#list tbody tr").length === count, count);

async function signIn() {
  await page.goto(url);
  await page.getByLabel("Token").fill("not the token");
  await page.getByRole("button", { name: "Sign in" }).click();
  await page.getByText("not this daemon's token").waitFor();
  await page.goto(`${url}/#token=${token}`);
  await rowsBecome(1);
  assert.ok(!page.url().includes(token), "the token leaves the address bar");
  assert.deepEqual(await context.cookies(), []);
}

/** Drags a real folder onto the page, which only the browser's own protocol can imitate. */
async function dropFinishedMaps() {
  const maps = join(folder, "dropped maps");
  mkdirSync(join(maps, "deeper"), { recursive: true });
  for (const kind of ["wc1", "mwc1"]) copyFileSync(join(folder, "results", id, `${kind}.nii.gz`), join(maps, "deeper", `${kind}anna.nii.gz`));
  writeFileSync(join(maps, "notes.txt"), "Not an image.");
  await page.getByLabel("Age").fill("67");
  const session = await context.newCDPSession(page);
  for (const type of /** @type {const} */ (["dragEnter", "dragOver", "drop"])) {
    await session.send("Input.dispatchDragEvent", { type, x: 400, y: 600, data: { items: [], files: [maps], dragOperationsMask: 1 } });
  }
  await page.getByText("Took 1 scan, and ignored 1 other file").waitFor();
  await rows.filter({ hasText: "anna" }).getByText("Done").waitFor();
  assert.equal(await page.getByLabel("Age").inputValue(), "");
}

async function chooseBadFiles() {
  /** @param {string} name @param {Buffer} buffer */
  const choose = (name, buffer) => page.locator("#picked-files").setInputFiles({ name, buffer, mimeType: "application/octet-stream" });
  await choose("notes.txt", Buffer.from("Not an image."));
  await page.getByText("No file is an image").waitFor();
  await choose(`${MARKUP}.nii.gz`, readFileSync(join(folder, "results", id, "wc1.nii.gz")).subarray(0, 20_000));
  const refused = rows.filter({ hasText: MARKUP });
  await refused.getByText("ends before its last voxel").waitFor();
  assert.equal(await page.locator("#list img").count(), 0, "a file's name stays text");
  await photograph("list");

  const time = () => refused.locator("time").getAttribute("datetime");
  const before = await time();
  await refused.getByRole("button", { name: "Retry" }).click();
  await refused.locator(`time:not([datetime="${before}"])`).waitFor();
  await refused.getByText("Refused").waitFor();
}

async function search() {
  await page.getByLabel("Search").fill("ANNA");
  await rowsBecome(1);
  await rows.getByRole("link").first().click();
  await page.locator("#viewer[data-ready]").waitFor();
  await page.getByText("67 years").waitFor();
  await photograph("finished-maps");
  await page.goBack();
  await page.getByRole("button", { name: "Refused" }).click();
  await page.getByText("No scan matches").waitFor();
  await page.getByLabel("Search").fill("");
  await rowsBecome(1);
}

async function view() {
  await page.goto(`${url}/#/scans/${id}`);
  await page.locator("#viewer[data-ready]").waitFor();
  const [readout, coronal] = [page.locator(".readout"), page.getByLabel("Coronal slice")];
  const pixels = () => coronal.evaluate((canvas) => /** @type {HTMLCanvasElement} */ (canvas).toDataURL());
  await page.locator("#norms svg").nth(1).waitFor();
  await photograph("scan");

  const { width = 0, height = 0 } = (await coronal.boundingBox()) ?? {};
  await coronal.click({ position: { x: width * (42.5 / 121), y: height * (82.5 / 121) } });
  assert.match(await readout.innerText(), /x 27 +y -21 +z -15 mm\s+Hippocampus right/, "the picture's left is the patient's right");
  await page.keyboard.press("ArrowUp");
  assert.match(await readout.innerText(), /y -19.5/);

  const before = await pixels();
  await page.getByLabel("Overlay").selectOption("Grey-matter volume (mwc1)");
  await readout.getByText("Value").waitFor();
  assert.notEqual(await pixels(), before);

  await page.getByRole("button", { name: "Amygdala" }).first().click();
  await readout.getByText("Amygdala").waitFor();
  await page.locator("#norms").getByText(`Amygdala left ${result.regions.amygdala_left.ml.toFixed(2)} ml`).waitFor();
}

async function seeExplanation() {
  await page.locator(".explanation").getByText("Hippocampus left").waitFor();
  await page.getByLabel("Overlay").selectOption("Explanation of ad");
  await page.getByText("Blanking raises the score").waitFor();
  const { peak_mm } = JSON.parse(readFileSync(join(folder, "results", id, "explain-ad.json"), "utf8"));
  const shown = (await page.locator(".readout span").first().innerText()).match(/-?[\d.]+/g)?.map(Number);
  assert.ok(shown?.every((mm, axis) => Math.abs(mm - peak_mm[axis]) <= 9), `the viewer goes to ${peak_mm}, not ${shown}`);
}

async function tryThresholds() {
  const tile = page.locator('[data-plugin="ad"]');
  const [below, above] = result.plugins.ad.labels;
  await tile.getByRole("slider").fill("0");
  assert.equal(await tile.locator("output").innerText(), `At 0.00: ${above} `);
  await tile.getByRole("slider").fill("1");
  assert.equal(await tile.locator("output").innerText(), `At 1.00: ${below} `);
  await tile.getByRole("button", { name: "Reset" }).click();
  assert.equal(await tile.getByRole("slider").inputValue(), String(result.plugins.ad.threshold));
  await page.locator("summary").first().click();
  await page.locator(".card").getByText("OASIS").first().waitFor();
}

async function takeAway() {
  const [download] = await Promise.all([page.waitForEvent("download"), page.getByRole("button", { name: "result.json" }).click()]);
  assert.equal(JSON.parse(readFileSync(await download.path(), "utf8")).id, id);
  const [report] = await Promise.all([context.waitForEvent("page"), page.getByText("Open the report").click()]);
  await report.waitForFunction(() => document.images.length > 2 && [...document.images].every((image) => image.naturalWidth > 0));
  assert.equal(await report.locator(".score").count(), Object.keys(result.plugins).length);
  assert.equal(await report.locator(".scores").evaluate((tiles) => getComputedStyle(tiles).display), "grid");
  await photograph("report", report);
}

try {
  for (const step of [signIn, dropFinishedMaps, chooseBadFiles, search, view, seeExplanation, tryThresholds, takeAway]) {
    console.log(step.name);
    await step();
    assert.deepEqual(faults, []);
  }
} finally {
  await browser.close();
}
