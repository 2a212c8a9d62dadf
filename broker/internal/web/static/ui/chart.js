// Line charts over time. The broker keeps no history, so a chart starts when the page does.

import { h, svg } from "./dom.js";
import { compact, duration } from "./format.js";
import { card } from "./parts.js";

const minute = 60_000;
const longestSpan = 10 * minute;
// A line is broken where no sample was taken for this long.
const gap = 30_000;

export class Chart {
  /** @type {{at: number, values: number[]}[]} */
  #samples = [];

  /**
   * @param {string} title
   * @param {string[]} series
   * @param {(n: number) => string} format
   */
  constructor(title, series, format) {
    this.title = title;
    this.series = series;
    this.format = format;
  }

  /** @param {number[]} values One for each series. */
  add(...values) {
    const at = Date.now();
    this.#samples = [...this.#samples.filter((sample) => at - sample.at < longestSpan), { at, values }];
  }

  draw() {
    const latest = this.#samples.at(-1);
    if (!latest) return card(this.title);
    const span = Math.max(1, Math.ceil((latest.at - this.#samples[0].at) / minute)) * minute;
    const top = roundUp(Math.max(...this.#samples.flatMap((sample) => sample.values)));
    const level = (/** @type {number} */ value) => (100 - (100 * value) / top).toFixed(2);
    const line = (/** @type {number} */ series) => this.#samples.map(({ at, values }, i) => {
      const point = `${(100 - (100 * (latest.at - at)) / span).toFixed(2)} ${level(values[series])}`;
      return i > 0 && at - this.#samples[i - 1].at < gap ? `L${point}` : `M${point}h0`;
    }).join("");
    return card(this.title,
      h("ul", { class: "legend" }, this.series.map((name, i) =>
        h("li", { class: `series-${i}` }, name, h("strong", {}, this.format(latest.values[i]))))),
      h("div", { class: "chart", "aria-hidden": "true" },
        h("div", { class: "y-axis" }, [top, top / 2, 0].map((value) => h("span", {}, compact(value)))),
        svg("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none" },
          svg("path", { class: "grid", d: "M0 0H100M0 50H100M0 100H100" }),
          this.series.map((_, i) => svg("path", { class: `series-${i}`, d: line(i) })).reverse(),
          latest.values.map((value, i) => svg("path", { class: `series-${i} dot`, d: `M100 ${level(value)}h0` })).reverse()),
        h("div", { class: "x-axis" }, h("span", {}, `${duration(span)} ago`), h("span", {}, "now"))));
  }
}

/**
 * The next round number, whose half is round too.
 * @param {number} value
 */
function roundUp(value) {
  const unit = 10 ** Math.floor(Math.log10(Math.max(value, 1)));
  return unit * ([2, 4, 6, 8].find((step) => step * unit >= value) ?? 10);
}
