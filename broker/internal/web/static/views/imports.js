// Imports: bindings from an exchange in one vhost to a queue in another. The broker leaves out what is not the user's to see.

import { get, path } from "../api.js";
import { tableLines } from "../json.js";
import { h } from "../ui/dom.js";
import { visible } from "../ui/format.js";
import { card, code, link, managedBadge, muted } from "../ui/parts.js";
import { Listing } from "../ui/table.js";

/** @import {Import, Kind} from "../types.js" */

/**
 * Those with either end in the vhost or, given a queue, those into it.
 * @param {string} vhost
 * @param {string} [queue]
 * @returns {Promise<Import[]>}
 */
export const listImports = (vhost, queue) =>
  get(path`warren/imports/${vhost}` + (queue === undefined ? "" : `?${new URLSearchParams({ destination: queue })}`));

/**
 * One end of an import, as it looks from a vhost.
 * @param {string} seenFrom
 * @param {Kind} kind
 * @param {string} vhost
 * @param {string} [name]
 */
export const importEnd = (seenFrom, kind, vhost, name) =>
  vhost === seenFrom && name ? link(kind, name) : [visible(name ?? "A queue"), muted(` in the vhost ${visible(vhost)}`)];

/** A card that is there only while it has imports to show. */
export class ImportsCard {
  #listing;

  /**
   * @param {string} vhost
   * @param {string} title
   */
  constructor(vhost, title) {
    /** @type {Listing<Import>} */
    this.#listing = new Listing([
      { title: "From", value: (i) => `${i.source_vhost} ${i.source}`, cell: (i) => importEnd(vhost, "exchange", i.source_vhost, i.source) },
      { title: "To", value: (i) => `${i.vhost} ${i.destination ?? ""}`, cell: (i) => importEnd(vhost, "queue", i.vhost, i.destination) },
      { title: "Routing key", value: (i) => i.routing_key, cell: (i) => i.routing_key && code(i.routing_key) },
      { title: "Arguments", value: (i) => tableLines(i.arguments).join(" "), cell: (i) => tableLines(i.arguments).map(code) },
      { title: "", cell: (i) => managedBadge(i) },
    ], (i) => [i.source_vhost, i.source, i.vhost, i.destination, i.routing_key, i.arguments], "");
    this.element = h("div", { hidden: true }, card(title, this.#listing.element));
  }

  /** @param {Import[]} imports */
  show(imports) {
    this.element.hidden = !imports.length;
    this.#listing.show(imports);
  }
}
