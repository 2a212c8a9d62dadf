import { call, get, path } from "../api.js";
import { address } from "../place.js";
import { ask } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { bytes, count, duration, span } from "../ui/format.js";
import { badge, button, heading, link, muted } from "../ui/parts.js";
import { Listing, numbers } from "../ui/table.js";

/** @import {Connection, Consumer, View} from "../types.js" */
/** @import {Context} from "../shell.js" */

/** @param {{peer_host: string, peer_port: number}} peer */
const endpoint = ({ peer_host: host, peer_port: port }) => (host.includes(":") ? `[${host}]:${port}` : `${host}:${port}`);

/** @type {import("../ui/table.js").Column<Connection>[]} */
const connectionColumns = [
  { title: "Name", value: (c) => c.user_provided_name ?? "", cell: (c) => c.user_provided_name ?? muted("unnamed") },
  { title: "From", value: endpoint },
  { title: "User", value: (c) => c.user },
  { title: "Protocol", value: (c) => c.protocol, cell: (c) => [c.protocol, c.ssl && badge("TLS")] },
  { title: "State", value: (c) => c.state, cell: (c) => badge(c.state, c.state === "running" ? "good" : "bad") },
  numbers("Channels", (c) => c.channels),
  numbers("From client", (c) => c.recv_oct, bytes),
  numbers("To client", (c) => c.send_oct, bytes),
  numbers("Open for", (c) => Date.now() - c.connected_at, duration),
  { title: "", cell: (c) => button("Close", () => askToClose(c), "quiet danger") },
];

/**
 * @param {Context} context
 * @returns {View}
 */
export function connectionsView({ vhost }) {
  const listing = new Listing(connectionColumns, "No client that you may see is connected to this vhost.", true);
  return {
    title: "Connections",
    element: h("div", { class: "stack" }, heading("Connections"), listing.element),
    refresh: async () => listing.show(await get(path`vhosts/${vhost}/connections`)),
  };
}

/** @param {Connection} connection */
function askToClose(connection) {
  ask({
    title: `Close ${connection.user_provided_name ?? endpoint(connection)}?`,
    verb: "Close",
    danger: true,
    body: h("p", {}, "Messages that it has not acknowledged go back to their queues. Most clients connect again."),
    async run() {
      await call("DELETE", path`connections/${connection.name}`);
      return "Closed the connection.";
    },
  });
}

/** @param {Consumer} consumer */
const consumerState = ({ active, activity_status }) =>
  activity_status === "timeout" ? badge("timed out", "bad", "It held a message past its timeout, and is passed over until it answers")
    : active ? badge("active", "good") : badge("waiting");

/**
 * @param {string} nothing
 * @param {boolean} [whole]
 * @returns {Listing<Consumer>}
 */
export const consumerListing = (nothing, whole) => new Listing([
  { title: "Queue", value: (c) => c.queue.name, cell: (c) => link("queue", c.queue.name) },
  { title: "Tag", value: (c) => c.consumer_tag },
  {
    title: "Connection",
    value: (c) => endpoint(c.channel_details),
    cell: (c) => h("a", { href: address("connections", { filter: endpoint(c.channel_details) }) }, endpoint(c.channel_details)),
  },
  { title: "User", value: (c) => c.channel_details.user },
  { title: "Acknowledges", value: (c) => (c.ack_required ? "manually" : "automatically") },
  { title: "State", value: (c) => consumerState(c).textContent ?? "", cell: consumerState },
  numbers("Timeout", (c) => c.consumer_timeout, (n) => (n ? span(n) : "none")),
  numbers("Prefetch", (c) => c.prefetch_count, (n) => (n ? count(n) : "no limit")),
], nothing, whole);

/**
 * @param {Context} context
 * @returns {View}
 */
export function consumersView({ vhost }) {
  const listing = consumerListing("This vhost has no consumers that you may see.", true);
  return {
    title: "Consumers",
    element: h("div", { class: "stack" }, heading("Consumers"), listing.element),
    refresh: async () => listing.show(await get(path`consumers/${vhost}`)),
  };
}
