// What is on its way through the daemon.
import { element, fill, find, plural } from "./dom.js";

/** @param {import("./api.js").Status} status */
export function showQueue({ waiting, queued, running, workers, paused, undelivered }) {
  /** @param {number} value @param {string} label @param {string} title */
  const count = (value, label, title) =>
    element("div", { className: value ? "busy" : "", title }, element("b", {}, value.toLocaleString("en")), label);
  fill(
    find("#counts", HTMLElement),
    count(waiting, "arriving", "Files and series that are not yet whole"),
    count(queued, "queued", "Scans that wait for a worker"),
    count(running.length, `running, on ${plural(workers, "worker")}`, "Scans being processed now"),
    undelivered > 0 && count(undelivered, "to deliver", "Results that a PACS or webhook is still owed"),
  );
  fill(
    find("#running", HTMLElement),
    paused && element("li", { className: "caution" }, `Intake is paused. ${paused}`),
    !paused && waiting + queued + running.length === 0 && element("li", { className: "note" }, "Idle, and ready for scans."),
    ...running.map(({ id, since, attempt }) => {
      const seconds = Math.max(0, Math.round((Date.now() - Date.parse(since)) / 1000));
      const link = element("a", { href: `#/scans/${id}`, className: "id" }, id);
      return element("li", {}, link, ` for ${seconds} s`, attempt > 1 && `, attempt ${attempt}`);
    }),
  );
}
