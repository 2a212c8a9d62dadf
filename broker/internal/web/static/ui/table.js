// Tables that filter, sort and page in the browser. Only one page is ever in the document.

import { here, remember } from "../place.js";
import { h, patch } from "./dom.js";
import { input } from "./form.js";
import { compareText, count, visible } from "./format.js";
import { button, empty, muted } from "./parts.js";

/**
 * @template Row
 * @typedef {object} Column
 * @property {string} title Empty for a column of buttons.
 * @property {(row: Row) => string | number} [value] What is sorted and, if it is text, searched.
 * @property {(row: Row) => import("./dom.js").Child} [cell] What is shown, if not the value.
 * @property {boolean} [numeric]
 */

/**
 * A column of numbers, in which zeros recede.
 * @template Row
 * @param {string} title
 * @param {(row: Row) => number} value
 * @param {(n: number) => string} [format]
 * @returns {Column<Row>}
 */
export const numbers = (title, value, format = count) =>
  ({ title, value, numeric: true, cell: (row) => (value(row) ? format(value(row)) : muted(format(0))) });

/**
 * @template Row
 * @param {Column<Row>[]} columns
 * @param {Row[]} rows
 * @param {(row: Row) => unknown} identify Gives what tells a row from all others, and stays the same.
 * @param {(column: Column<Row>) => HTMLElement} [header]
 */
export function plainTable(columns, rows, identify, header = (column) => h("th", { class: alignment(column) }, column.title)) {
  return h("div", { class: "scroller" }, h("table", {},
    h("thead", {}, h("tr", {}, columns.map(header))),
    h("tbody", {}, rows.map((row) => h("tr", { "data-key": JSON.stringify(identify(row)) }, columns.map((column) =>
      h("td", { class: alignment(column), "data-title": column.title || undefined }, column.cell ? column.cell(row) : visible(String(column.value?.(row))))))))));
}

/** @param {{title: string, numeric?: boolean}} column */
const alignment = (column) => (column.numeric || !column.title) && "numeric";

/** @template Row */
export class Listing {
  /** @type {Row[] | undefined} Nothing until the broker has answered. */
  #rows;
  #body = h("div");
  #page;
  #descending;
  #identify;
  #whole;
  #search;
  #columns;
  #sortedBy;
  #nothing;
  #pageSize;

  /**
   * @param {Column<Row>[]} columns
   * @param {(row: Row) => unknown} identify See plainTable.
   * @param {string} nothing What to say when there are no rows.
   * @param {boolean} [whole] The listing is the whole view: it is longer, has a filter, and is kept in the address.
   */
  constructor(columns, identify, nothing, whole) {
    const { filter, sort, descending, page } = whole ? here().parameters : {};
    this.#columns = columns;
    this.#identify = identify;
    this.#whole = whole;
    this.#sortedBy = columns.find((column) => column.title === sort) ?? columns[0];
    this.#descending = descending !== undefined;
    this.#page = Math.max(0, Math.floor(Number(page)) - 1) || 0;
    this.#nothing = nothing;
    this.#pageSize = whole ? 50 : 10;
    this.#search = input("filter", { type: "search", placeholder: "Filter", "aria-label": "Filter", oninput: () => this.#turnTo(0), value: filter });
    this.element = whole ? h("div", { class: "card" }, h("div", { class: "toolbar" }, this.#search), this.#body) : this.#body;
  }

  /** @param {Row[]} rows */
  show(rows) {
    this.#rows = rows;
    this.#draw();
  }

  /** @param {number} page */
  #turnTo(page) {
    this.#page = page;
    this.#draw();
    if (!this.#whole) return;
    remember({
      filter: this.#search.value || undefined, page: page ? String(page + 1) : undefined,
      sort: this.#sortedBy === this.#columns[0] ? undefined : this.#sortedBy.title, descending: this.#descending ? "" : undefined,
    });
  }

  #draw() {
    if (!this.#rows) return;
    const rows = this.#arrange(this.#rows);
    if (!rows.length) return patch(this.#body, empty(this.#rows.length ? "Nothing matches the filter." : this.#nothing));
    const last = Math.ceil(rows.length / this.#pageSize) - 1;
    const page = Math.min(this.#page, last);
    const start = page * this.#pageSize;
    const shown = rows.slice(start, start + this.#pageSize);
    patch(this.#body,
      plainTable(this.#columns, shown, this.#identify, (column) => this.#header(column)),
      last > 0 && h("div", { class: "pager" },
        muted(`${count(start + 1)}–${count(start + shown.length)} of ${count(rows.length)}`),
        button("Previous", page > 0 && (() => this.#turnTo(page - 1))),
        button("Next", page < last && (() => this.#turnTo(page + 1)))));
  }

  /** @param {Row[]} rows */
  #arrange(rows) {
    const words = this.#search.value.toLowerCase().split(/\s+/).filter(Boolean);
    const searched = this.#columns.filter((column) => !column.numeric);
    const matches = (/** @type {Row} */ row) => {
      const text = searched.map((column) => column.value?.(row)).join(" ").toLowerCase();
      return words.every((word) => text.includes(word));
    };
    const sign = this.#descending ? -1 : 1;
    return rows.filter(matches)
      .map((row) => ({ row, key: this.#sortedBy.value?.(row) ?? "" }))
      .sort((a, b) => sign * (typeof a.key === "number" ? a.key - Number(b.key) : compareText(a.key, String(b.key))))
      .map(({ row }) => row);
  }

  /** @param {Column<Row>} column */
  #header(column) {
    const sorted = column === this.#sortedBy;
    const sort = () => {
      this.#descending = sorted ? !this.#descending : Boolean(column.numeric);
      this.#sortedBy = column;
      this.#turnTo(0);
    };
    return h("th", { class: alignment(column), "aria-sort": sorted && (this.#descending ? "descending" : "ascending") },
      column.value && button(column.title, sort));
  }
}
