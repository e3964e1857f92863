// The daemon's API, as openapi.json describes it. Addresses are relative, so a proxy may add a prefix.

/**
 * @typedef {"queued" | "running" | "done" | "refused" | "skipped" | "failed"} State
 * @typedef {{code: string, message: string}} Reason
 *
 * @typedef {object} Status
 * @property {number} revision
 * @property {number} max_upload_bytes
 * @property {number} workers
 * @property {number} waiting
 * @property {number} queued
 * @property {number} undelivered
 * @property {{id: string, since: string, attempt: number}[]} running
 * @property {Partial<Record<State, number>>} totals
 * @property {string | null} paused
 *
 * @typedef {object} Summary
 * @property {string} id
 * @property {State} status
 * @property {string} time
 * @property {string} path
 * @property {string[]} other_paths
 * @property {string | null} series_description
 * @property {Reason | null} reason
 * @property {string[]} flags
 * @property {Record<string, number>} scores
 * @property {string | null} superseded_by
 *
 * @typedef {{title: string, score?: number, threshold?: number, labels?: string[], map?: string}} PluginResult
 *
 * @typedef {object} Result
 * @property {{age: number | null, sex: string | null}} subject
 * @property {Record<string, {ml: number, z: number | null}>} [regions]
 * @property {Record<string, PluginResult>} plugins
 * @property {{norms?: string}} provenance
 *
 * @typedef {{scan: Summary, result: Result | null, files: string[]}} Detail
 */

const TOKEN = "sulcus-token";

export const hasToken = () => localStorage.getItem(TOKEN) !== null;
export const authorization = () => `Bearer ${localStorage.getItem(TOKEN)}`;

/** @param {string | null} token */
export function setToken(token) {
  if (token === null) localStorage.removeItem(TOKEN);
  else localStorage.setItem(TOKEN, token.replace(/[^!-~]/g, ""));
}

export class Refusal extends Error {
  /** @param {number} status @param {string} body */
  constructor(status, body) {
    super(`The server answered ${status}.`);
    this.status = status;
    try {
      this.message = JSON.parse(body).error.message;
    } catch {
      // A proxy's answer is not JSON.
    }
  }
}

/** @param {unknown} error */
export const message = (error) => (error instanceof Error ? error.message : String(error));

/** @param {string} url @param {object} [body] Sent as JSON, by POST. */
export async function request(url, body) {
  const headers = { Authorization: authorization(), "Content-Type": "application/json" };
  const response = await fetch(url, { headers, method: body ? "POST" : "GET", body: body && JSON.stringify(body) });
  if (!response.ok) throw new Refusal(response.status, await response.text());
  return response;
}

/** @param {string} url @param {object} [body] */
export const json = async (url, body) => (await request(url, body)).json();

/** @param {string} id */
export const scanUrl = (id) => `api/scans/${encodeURIComponent(id)}`;

/** @param {string} id @param {string} name */
export const fileUrl = (id, name) => `${scanUrl(id)}/files/${encodeURIComponent(name)}`;
