import { get, path } from "../api.js";
import { h } from "../ui/dom.js";
import { perSecond, visible } from "../ui/format.js";
import { badge, code, heading, muted } from "../ui/parts.js";
import { Listing, numbers } from "../ui/table.js";

/** @import {Shovel, View} from "../types.js" */
/** @import {Context} from "../shell.js" */

/**
 * @param {string} title
 * @param {"src" | "dest"} side
 * @returns {import("../ui/table.js").Column<Shovel>}
 */
function endColumn(title, side) {
  const name = (/** @type {Shovel} */ s) => s[`${side}_queue`] ?? s[`${side}_exchange`] ?? "each message's own exchange";
  const key = (/** @type {Shovel} */ s) => s[`${side}_exchange_key`];
  return {
    title,
    value: (s) => `${name(s)} ${s[`${side}_uri`]}`,
    cell: (s) => [visible(name(s)), " ", key(s) && code(key(s) ?? ""), muted(` at ${s[`${side}_uri`]}`)],
  };
}

/** @param {Shovel} s */
const state = (s) => (s.blocked_status === "blocked" ? "blocked" : s.state);

/** @type {import("../ui/table.js").Column<Shovel>[]} */
const columns = [
  { title: "Name", value: (s) => s.name },
  endColumn("From", "src"),
  endColumn("To", "dest"),
  { title: "State", value: state, cell: (s) => [badge(state(s), state(s) === "running" ? "good" : "bad"), s.reason && muted(` ${s.reason}`)] },
  numbers("Forwarded", (s) => s.forwarded),
  numbers("Rate", (s) => s.rate, perSecond),
];

/**
 * @param {Context} context
 * @returns {View}
 */
export function shovelsView({ vhost }) {
  const listing = new Listing(columns, (s) => s.name, "This vhost has no shovels.", true);
  return {
    title: "Shovels",
    element: h("div", { class: "stack" }, heading("Shovels"), listing.element),
    refresh: async () => listing.show(await get(path`shovels/${vhost}`)),
  };
}
