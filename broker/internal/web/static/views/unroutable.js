// The messages that an exchange has routed to no queue lately.

import { Refusal, get, path } from "../api.js";
import { address } from "../place.js";
import { labelOf } from "../topology/graph.js";
import { h } from "../ui/dom.js";
import { count, duration, plural, visible } from "../ui/format.js";
import { badge, card, code, link, muted, notice } from "../ui/parts.js";
import { plainTable } from "../ui/table.js";
import { importEnd } from "./imports.js";

/** @import {Exchange, UnroutableKey} from "../types.js" */

/**
 * Gives nothing for an exchange that has had none.
 * @param {string} vhost
 * @param {Exchange} exchange
 */
export async function unroutableCard(vhost, { name, messages_unroutable: messages }) {
  if (!messages) return undefined;
  // Whoever may see the count may still lack the permission to read the keys.
  const keys = await get(path`warren/exchanges/${vhost}/${name}/unroutable`).then(({ keys }) => keyTable(vhost, name, keys), (error) => {
    if (error instanceof Refusal && error.code === "not_authorised") return muted(`Their keys are not shown: ${error.message}`);
    throw error;
  });
  return card("Unroutable messages", notice("warn", `${plural(messages, "message")} reached no queue in the last 10 minutes.`), keys);
}

/**
 * @param {string} vhost
 * @param {string} exchange
 * @param {UnroutableKey[]} keys
 */
function keyTable(vhost, exchange, keys) {
  const describeNearest = (/** @type {UnroutableKey} */ { nearest }) => !nearest ? muted("none") : [
    labelOf(nearest) && [code(labelOf(nearest)), " → "],
    nearest.vhost === undefined ? link(nearest.destination_type, nearest.destination) : importEnd(vhost, "queue", nearest.vhost, nearest.destination),
    nearest.source !== exchange && [muted(" at "), link("exchange", nearest.source)],
  ];
  return plainTable([
    { title: "Last routing keys", cell: ({ routing_key: key }) => h("a", { href: address("topology", { exchange, key }) }, visible(key) || "(empty)") },
    { title: "Nearest binding", cell: describeNearest },
    { title: "Why it misses", cell: (key) => (key.routable ? badge("reaches a queue now", "good") : key.reason) },
    { title: "Messages", numeric: true, cell: (key) => count(key.messages) },
    { title: "Last", numeric: true, cell: (key) => `${duration(Date.now() - key.last_at)} ago` },
  ], keys, (key) => key.routing_key);
}
