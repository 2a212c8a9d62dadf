// Consumers, and whoever else holds unacknowledged messages.

import { get, path } from "../api.js";
import { address } from "../place.js";
import { h } from "../ui/dom.js";
import { count, duration, span, visible } from "../ui/format.js";
import { badge, heading, link, muted } from "../ui/parts.js";
import { Listing, numbers } from "../ui/table.js";
import { endpoint } from "./connections.js";

/** @import {Channel, Consumer, Holder, View} from "../types.js" */
/** @typedef {{queue: string, tag?: string, channel: Channel, consumer?: Consumer, holder?: Holder}} Row */

/** @param {Row} row */
const keyOf = ({ queue, tag, channel, holder }) => JSON.stringify([queue, tag, channel.name, Boolean(holder?.cancelled)]);

/**
 * Gives each consumer what it holds. Any other holder gets a row of its own.
 * @param {Consumer[]} consumers
 * @param {Holder[]} holders
 */
export function withHolders(consumers, holders) {
  /** @type {Map<string, Row>} */
  const rows = new Map();
  const add = (/** @type {Row} */ row) => rows.set(keyOf(row), { ...rows.get(keyOf(row)), ...row });
  // Holders come first, since they are sorted by how long they have held.
  for (const holder of holders) add({ queue: holder.queue, tag: holder.consumer_tag, channel: holder.channel_details, holder });
  for (const consumer of consumers) add({ queue: consumer.queue.name, tag: consumer.consumer_tag, channel: consumer.channel_details, consumer });
  return [...rows.values()];
}

/** @param {Row} row */
function stateOf({ tag, consumer, holder }) {
  if (tag === undefined) return badge("holds", "warn", "Its channel has fetched these, and has not acknowledged them");
  if (holder?.cancelled) return badge("cancelled", "warn", "It has ended, and its channel still holds these");
  if (!consumer) return badge("another user's");
  if (consumer.activity_status === "timeout") return badge("timed out", "bad", "It held a message past its timeout, and is passed over until it answers");
  return consumer.active ? badge("active", "good") : badge("waiting");
}

/** @param {Consumer} consumer */
function describePrefetch({ ack_required: acknowledges, prefetch_count: own, global_prefetch_count: shared, by_credit: byCredit }) {
  const limits = acknowledges ? [own > 0 && count(own), shared && `${count(shared)} for the channel`].filter(Boolean) : [];
  return limits.join(", and ") || muted(byCredit ? "set by the client" : "no limit");
}

/**
 * @param {string} nothing
 * @param {boolean} [whole]
 * @returns {Listing<Row>}
 */
export const consumerListing = (nothing, whole) => new Listing([
  { title: "Queue", value: (row) => row.queue, cell: (row) => link("queue", row.queue) },
  { title: "Consumer", value: (row) => row.tag ?? "basic.get", cell: (row) => (row.tag === undefined ? muted("basic.get") : visible(row.tag)) },
  numbers("Unacknowledged", (row) => row.holder?.messages ?? 0),
  numbers("Oldest for", (row) => row.holder?.held_for ?? 0, (n) => (n ? duration(n) : "")),
  { title: "State", value: (row) => stateOf(row).textContent ?? "", cell: stateOf },
  {
    title: "Connection",
    value: ({ channel }) => `${endpoint(channel)} ${channel.user_provided_name ?? ""}`,
    cell: ({ channel }) => [
      h("a", { href: address("connections", { filter: endpoint(channel) }) }, endpoint(channel)), " ", muted(visible(channel.user_provided_name ?? "")),
    ],
  },
  { title: "User", value: (row) => row.channel.user },
  { title: "Acknowledges", value: (row) => (row.consumer?.ack_required === false ? "automatically" : "manually") },
  {
    ...numbers("Prefetch", (row) => row.consumer?.prefetch_count || (row.consumer?.global_prefetch_count ?? 0)),
    cell: (row) => row.consumer && describePrefetch(row.consumer),
  },
  { ...numbers("Timeout", (row) => row.consumer?.consumer_timeout ?? 0), cell: ({ consumer }) => consumer && (consumer.consumer_timeout ? span(consumer.consumer_timeout) : muted("none")) },
], keyOf, nothing, whole);

/**
 * @param {import("../shell.js").Context} context
 * @returns {View}
 */
export function consumersView({ vhost }) {
  const listing = consumerListing("This vhost has no consumers that you may see.", true);
  return {
    title: "Consumers",
    element: h("div", { class: "stack" }, heading("Consumers"), listing.element),
    refresh: async () => listing.show(withHolders(...await Promise.all([get(path`consumers/${vhost}`), get(path`warren/holders/${vhost}`)]))),
  };
}
