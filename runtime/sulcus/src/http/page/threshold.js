// A slider that shows how a score would read at another threshold. It changes nothing that is stored.
import { element, fill, find } from "./dom.js";

/** @param {HTMLElement} tile @param {import("./api.js").PluginResult} plugin */
export function addThresholdSlider(tile, { title, score, threshold, labels }) {
  if (score === undefined || threshold === undefined) return;
  const [line, above] = [find(".threshold", SVGElement, tile), find(".above", SVGElement, tile)];
  const slider = element("input", { type: "range", min: "0", max: "1", step: "0.01", ariaLabel: `Threshold for ${title}` });
  const reading = element("output");
  const reset = element("button", { className: "link", onclick: () => move(threshold) }, "Reset");

  /** @param {number} to */
  const move = (to) => {
    slider.valueAsNumber = to;
    for (const end of ["x1", "x2"]) line.setAttribute(end, `${to * 100}%`);
    above.setAttribute("x", `${to * 100}%`);
    above.setAttribute("width", `${(1 - to) * 100}%`);
    const label = (labels ?? ["below", "at or above"])[Number(score >= to)];
    reset.hidden = to === threshold;
    fill(reading, ...(reset.hidden ? ["Drag to try another threshold."] : [`At ${to.toFixed(2)}: `, element("b", {}, label), " "]));
  };
  slider.oninput = () => move(slider.valueAsNumber);
  move(threshold);

  const gauge = find(".gauge", SVGElement, tile);
  const holder = element("div", { className: "slider" });
  gauge.replaceWith(holder);
  holder.append(gauge, slider);
  find(".thresholds", HTMLElement, tile).after(element("p", { className: "note trial" }, reading, reset));
}
