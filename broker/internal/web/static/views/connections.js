import { call, get, path } from "../api.js";
import { ask } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { bytes, count, duration, visible } from "../ui/format.js";
import { badge, button, facts, heading, muted } from "../ui/parts.js";
import { Listing, numbers } from "../ui/table.js";

/** @import {Connection, View} from "../types.js" */
/** @import {Context} from "../shell.js" */

/** @param {{peer_host: string, peer_port: number}} peer */
export const endpoint = ({ peer_host: host, peer_port: port }) => (host.includes(":") ? `[${host}]:${port}` : `${host}:${port}`);

/** @type {import("../ui/table.js").Column<Connection>[]} */
const connectionColumns = [
  { title: "Name", value: (c) => c.user_provided_name ?? "", cell: (c) => visible(c.user_provided_name ?? "") || muted("unnamed") },
  { title: "From", value: endpoint },
  { title: "User", value: (c) => c.user },
  { title: "Protocol", value: (c) => c.protocol, cell: (c) => [c.protocol, c.ssl && badge("TLS")] },
  { title: "State", value: (c) => c.state, cell: (c) => badge(c.state, c.state === "running" ? "good" : "bad") },
  numbers("Channels", (c) => c.channels),
  numbers("From client", (c) => c.recv_oct, bytes),
  numbers("To client", (c) => c.send_oct, bytes),
  numbers("Open for", (c) => Date.now() - c.connected_at, duration),
  { title: "", cell: (c) => Object.assign(button("Close", () => askToClose(c), "quiet danger"), { ariaLabel: `Close ${endpoint(c)}` }) },
];

/**
 * @param {Context} context
 * @returns {View}
 */
export function connectionsView({ vhost }) {
  const listing = new Listing(connectionColumns, (c) => c.name, "No client that you may see is connected to this vhost.", true);
  return {
    title: "Connections",
    element: h("div", { class: "stack" }, heading("Connections"), listing.element),
    refresh: async () => listing.show(await get(path`vhosts/${vhost}/connections`)),
  };
}

/** @param {Connection} connection */
function askToClose({ name, user_provided_name: givenName, user, protocol, ...peer }) {
  ask({
    title: `Close the connection from ${endpoint(peer)}?`,
    verb: "Close",
    danger: true,
    async look() {
      /** @type {{messages_unacknowledged: number}[]} */
      const channels = await get(path`connections/${name}/channels` + "?columns=messages_unacknowledged");
      const held = channels.reduce((sum, channel) => sum + channel.messages_unacknowledged, 0);
      return facts([["Name", givenName && visible(givenName)], ["User", visible(user)], ["Protocol", protocol], ["Unacknowledged", count(held)]]);
    },
    body: h("p", {}, "Messages that it has not acknowledged go back to their queues. Most clients connect again."),
    async run() {
      await call("DELETE", path`connections/${name}`);
      return `Closed the connection from ${endpoint(peer)}.`;
    },
  });
}
