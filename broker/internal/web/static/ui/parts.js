// The small pieces that views are made of.

import { address } from "../place.js";
import { h } from "./dom.js";
import { exchangeName, visible } from "./format.js";

/** @import {Child} from "./dom.js" */
/** @import {Kind, Table} from "../types.js" */
/** @typedef {"plain" | "good" | "warn" | "bad" | "managed"} Tone */

/**
 * @param {string} label
 * @param {(() => unknown) | false} onclick False shows the button as unavailable, and lets it keep the focus.
 * @param {string} [style]
 */
export const button = (label, onclick, style) =>
  h("button", { type: "button", class: style, "data-key": label.split(" ")[0], onclick, "aria-disabled": !onclick && "true" }, label);

/**
 * One of a row of buttons, of which one is chosen.
 * @param {string} label
 * @param {boolean} chosen
 * @param {(() => unknown) | false} onclick
 */
export const segment = (label, chosen, onclick) => Object.assign(button(label, onclick), { ariaPressed: String(chosen) });

/**
 * @param {Kind} kind
 * @param {string} name
 */
export const link = (kind, name) => h("a", { href: address(kind, { name }) }, exchangeName(name));

/**
 * @param {string} text
 * @param {Tone} [tone]
 * @param {string} [title]
 */
export const badge = (text, tone = "plain", title) => h("span", { class: `badge ${tone}`, title }, text);

/**
 * @param {Tone} tone
 * @param {Child[]} children
 */
export const notice = (tone, ...children) => h("p", { class: `notice ${tone}` }, ...children);

/** @param {Child[]} children */
export const empty = (...children) => h("p", { class: "empty" }, ...children);

/** @param {Child[]} children */
export const muted = (...children) => h("span", { class: "muted" }, ...children);

/** @param {string} text */
export const code = (text) => h("code", {}, visible(text));

/**
 * @param {Child} title
 * @param {Child[]} actions
 */
export const heading = (title, ...actions) => h("div", { class: "heading" }, h("h1", {}, title), ...actions);

/**
 * @param {string} title
 * @param {Child[]} children
 */
export const card = (title, ...children) => h("section", { class: "card", "aria-label": title }, h("h2", {}, title), ...children);

/**
 * @param {string} label
 * @param {string} value
 * @param {string} [href]
 */
export const tile = (label, value, href) => h(href ? "a" : "div", { class: "tile", href }, muted(label), h("strong", {}, value));

/** @param {[string, Child][]} pairs Those with no value are left out. */
export const facts = (pairs) =>
  h("dl", {}, pairs.filter(([, value]) => value).map(([name, value]) => [h("dt", {}, name), h("dd", {}, value)]));

/**
 * A table's fields as facts. Values are JSON, so that "3" and 3 can be told apart.
 * @param {Table} table
 * @returns {[string, Child][]}
 */
export const fieldsOf = (table) => Object.entries(table).map(([name, value]) => [visible(name), code(JSON.stringify(value))]);

/** @param {{managed_by?: string}} object */
export const managedBadge = ({ managed_by }) => managed_by && badge("managed", "managed", `Managed by ${managed_by}`);

/** @param {{managed_by?: string}} object */
export const managedNotice = ({ managed_by }) =>
  managed_by && notice("managed", "Managed by ", h("strong", {}, managed_by), ". If it is removed here, the operator declares it again. Edit or delete that resource instead.");

/** @param {{managed_by?: string, durable: boolean, auto_delete: boolean, exclusive?: boolean, internal?: boolean}} object */
export const traits = (object) => [
  managedBadge(object),
  !object.durable && badge("transient", "plain", "Does not outlast a restart"),
  object.auto_delete && badge("auto-delete"),
  object.exclusive && badge("exclusive"),
  object.internal && badge("internal", "plain", "Clients cannot publish to it"),
];
