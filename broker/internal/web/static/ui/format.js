// Numbers and names as people read them.

/** @import {Stats} from "../types.js" */

const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const short = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });

/** @param {number} n */
export const count = (n) => whole.format(n);

/** @param {number} n */
export const compact = (n) => short.format(n);

/** @param {number} n */
export const perSecond = (n) => `${n < 10 ? compact(n) : count(n)}/s`;

/**
 * @param {number} n
 * @param {string} noun
 */
export const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;

/**
 * @param {{message_stats: Stats}} object
 * @param {string} counter
 */
export const rateOf = (object, counter) => object.message_stats[`${counter}_details`]?.rate ?? 0;

/** @param {number} n */
export function bytes(n) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(n, 1)) / 10));
  return `${Number((n / 1024 ** power).toFixed(1))} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

/** @param {number} milliseconds */
export function duration(milliseconds) {
  const seconds = Math.max(0, milliseconds / 1000);
  if (seconds < 120) return `${count(seconds)} s`;
  if (seconds < 7200) return `${count(seconds / 60)} min`;
  return seconds < 172_800 ? `${count(seconds / 3600)} h` : plural(Math.round(seconds / 86_400), "day");
}

/** @type {[number, string][]} */
const units = [[3_600_000, "h"], [60_000, "min"], [1000, "s"]];

/**
 * A length of time that somebody has set, and that must not be rounded.
 * @param {number} milliseconds
 */
export function span(milliseconds) {
  if (milliseconds % 86_400_000 === 0) return plural(milliseconds / 86_400_000, "day");
  const [size, unit] = units.find(([size]) => milliseconds % size === 0) ?? [1, "ms"];
  return `${count(milliseconds / size)} ${unit}`;
}

/** @param {number} time In milliseconds since 1970. */
export const dateTime = (time) => new Date(time).toLocaleString();

/** @param {number} time In milliseconds since 1970. */
export const clockTime = (time) => new Date(time).toLocaleTimeString();

/**
 * Shows the spaces that a browser would hide, and escapes what only looks like a space, so that no name passes for another.
 * @param {string} name
 */
export const visible = (name) => name.replace(/^ +| +$| {2,}|[^\S ]|␣/g, (found) =>
  found[0] === " " ? "␣".repeat(found.length) : "\\u" + found.charCodeAt(0).toString(16).padStart(4, "0"));

/** @param {string} name */
export const exchangeName = (name) => visible(name) || "(default)";

/** Orders text as people do: queue-2 comes before queue-10. */
export const compareText = new Intl.Collator("en", { numeric: true }).compare;
