// Line charts over time.

import { h, svg } from "./dom.js";
import { compact, duration } from "./format.js";
import { card } from "./parts.js";

/** @import {History} from "../types.js" */
/** @typedef {{at: number, values: number[], afterGap?: boolean}} Point It has a value for each series. */

const minute = 60_000;
const longestSpan = 60 * minute;
// The page's own line is broken where it took no sample for this long.
const gap = 30_000;

/**
 * The broker leaves out the samples in which nothing had changed, and this puts the last of each such run back.
 * @param {History} history
 * @param {string[]} figures
 * @returns {Point[]}
 */
export function pointsOf({ interval, samples }, ...figures) {
  return samples.flatMap((sample, i) => {
    const values = figures.map((figure) => sample[figure]);
    const heldUntil = (samples[i + 1]?.at ?? 0) - interval;
    return [{ at: sample.at, values }, ...(heldUntil > sample.at ? [{ at: heldUntil, values }] : [])];
  });
}

/**
 * Adds a point of the page's own, for what the broker keeps no history of.
 * @param {Point[]} points
 * @param {number[]} values
 * @returns {Point[]}
 */
export function withPoint(points, ...values) {
  const at = Date.now();
  return [...points.filter((point) => at - point.at < longestSpan), { at, values, afterGap: at - (points.at(-1)?.at ?? at) > gap }];
}

/**
 * @param {string} title
 * @param {string[]} series
 * @param {(n: number) => string} format
 * @param {Point[]} points At least one.
 */
export function chart(title, series, format, points) {
  const latest = points[points.length - 1];
  const span = Math.min(longestSpan, Math.max(1, Math.ceil((latest.at - points[0].at) / minute)) * minute);
  const highest = Math.max(...points.flatMap((point) => point.values));
  const top = roundUp(highest);
  const level = (/** @type {number} */ value) => (100 - (100 * value) / top).toFixed(2);
  const line = (/** @type {number} */ series) => points.map(({ at, values, afterGap }, i) => {
    const point = `${Math.max(0, 100 - (100 * (latest.at - at)) / span).toFixed(2)} ${level(values[series])}`;
    return i > 0 && !afterGap ? `L${point}` : `M${point}h0`;
  }).join("");
  return card(title,
    h("ul", { class: "legend" },
      series.map((name, i) => h("li", { class: `series-${i}` }, name, h("strong", {}, format(latest.values[i])))),
      h("li", { class: "highest push" }, "Highest", h("strong", {}, format(highest)))),
    h("div", { class: "chart", "aria-hidden": "true" },
      h("div", { class: "y-axis" }, [top, top / 2, 0].map((value) => h("span", {}, compact(value)))),
      svg("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none" },
        svg("path", { class: "grid", d: "M0 0H100M0 50H100M0 100H100" }),
        series.map((_, i) => svg("path", { class: `series-${i}`, d: line(i) })).reverse(),
        latest.values.map((value, i) => svg("path", { class: `series-${i} dot`, d: `M100 ${level(value)}h0` })).reverse()),
      h("div", { class: "x-axis" }, h("span", {}, `${duration(span)} ago`), h("span", {}, "now"))));
}

/**
 * The next round number, whose half is round too.
 * @param {number} value
 */
function roundUp(value) {
  const unit = 10 ** Math.floor(Math.log10(Math.max(value, 1)));
  return unit * ([2, 4, 6, 8].find((step) => step * unit >= value) ?? 10);
}
