// Starts the Chromium on PATH, or the one that $CHROMIUM names.
import { execFileSync } from "node:child_process";
import { chromium } from "playwright-core";

export function launch() {
  const executablePath = process.env.CHROMIUM ?? execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim();
  return chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
}
