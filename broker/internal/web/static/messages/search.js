// The form that picks messages. What was last searched for is in the address.

import { parseTable, tableLines } from "../json.js";
import { here, remember } from "../place.js";
import { h } from "../ui/dom.js";
import { field, input, textarea, valuesOf } from "../ui/form.js";

/** @import {MessageFilter, Table} from "../types.js" */

export class SearchForm {
  #range; #headers;

  /**
   * @param {HTMLElement} actions
   * @param {{typed: () => void, submitted: () => void}} on
   */
  constructor(actions, on) {
    const { from, until, contains, pattern, headers } = here().parameters;
    this.#range = h("fieldset", { disabled: true },
      field("From", input("from", { value: from, placeholder: "Offset, time or 15m" })),
      field("Until", input("until", { value: until, placeholder: "2030-01-31T12:00:00Z" })));
    this.#headers = textarea("headers", { placeholder: "name=text or name:=3" }, headers);
    this.element = h("form", { class: "toolbar fields", oninput: on.typed, onsubmit: (event) => (event.preventDefault(), on.submitted()) },
      this.#range,
      field("Contains", input("contains", { value: contains, type: "search", placeholder: "Text in the body or headers" })),
      field("Routing key", input("pattern", { value: pattern, placeholder: "orders.*.eu" })),
      field("Headers", this.#headers),
      h("button", {}, "Search"), actions);
  }

  /** @param {boolean} shown Only the messages in a stream have offsets. */
  showRange(shown) {
    this.#range.disabled = !shown;
  }

  /** @param {Table} headers */
  typeOnly(headers) {
    for (const control of this.element.querySelectorAll("input")) control.value = "";
    this.#headers.value = tableLines(headers).join("\n");
  }

  /** What stands in the form now, whether or not it has been searched for. */
  get typed() {
    const { from, until, contains, pattern, headers } = valuesOf(this.element);
    return { from: from?.trim() || undefined, until: until?.trim() || undefined, contains: contains || undefined, pattern: pattern || undefined, headers: headers.trim() || undefined };
  }

  get isBlank() {
    return !Object.values(this.typed).some(Boolean);
  }

  /**
   * Fails if the headers cannot be read.
   * @returns {MessageFilter}
   */
  take() {
    const { pattern, headers, ...rest } = this.typed;
    const filter = { ...rest, routing_key: pattern, headers: headers ? parseTable(headers) : undefined };
    remember(this.typed);
    return filter;
  }
}
