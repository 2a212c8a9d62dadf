import { get, path } from "../api.js";
import { parkedNotice } from "../messages/parked.js";
import { address } from "../place.js";
import { Chart } from "../ui/chart.js";
import { h, patch } from "../ui/dom.js";
import { bytes, count, duration, perSecond, plural, rateOf } from "../ui/format.js";
import { badge, card, empty, facts, heading, muted, notice, tile } from "../ui/parts.js";
import { numbers, plainTable } from "../ui/table.js";

/** @import {BrokerNode, Cluster, Member, Overview, ParkingVhost, Queue, Vhost, View} from "../types.js" */
/** @typedef {{vhost: string, value: Record<string, number | undefined>}} VhostLimits */
/** @typedef {Queue & {vhost: string}} Backlog */

const rates = new Chart("Message rates", ["Published", "Delivered", "Acknowledged", "Unroutable"], perSecond);
const depths = new Chart("Queued messages", ["Ready", "Unacknowledged", "Delayed"], count);

/** @type {Promise<Overview>} */
let latest;

/** The overview that was last asked for. */
export const latestOverview = () => latest;

/** Adds a point to the charts. The shell calls it in every view, so that they have no holes. */
export function sampleBroker() {
  latest = get(path`overview`).then((/** @type {Overview} */ overview) => {
    const rate = (/** @type {string} */ counter) => rateOf(overview, counter);
    rates.add(rate("publish"), rate("deliver_get"), rate("ack"), rate("drop_unroutable") + rate("return_unroutable"));
    depths.add(overview.queue_totals.messages_ready, overview.queue_totals.messages_unacknowledged, overview.queue_totals.messages_delayed);
    return overview;
  });
  return latest;
}

const listedVhosts = 10;
const longestQueues = "?page=1&page_size=6&sort=messages_ready&sort_reverse=true&columns=name,vhost,type,messages_ready,consumers";

/**
 * @param {import("../shell.js").Context} context
 * @returns {View}
 */
export function overviewView({ user }) {
  const monitors = user.tags.some((tag) => tag === "monitoring" || tag === "administrator");
  const element = h("div", { class: "stack" });
  async function refresh() {
    /** @type {[Overview, Cluster, {items: Backlog[]}, BrokerNode[], (Vhost & ParkingVhost)[], VhostLimits[]]} */
    const [overview, cluster, longest, nodes, vhosts, limits] = await Promise.all([
      latest, get(path`warren/cluster`), get(path`queues` + longestQueues), monitors ? get(path`nodes`) : [],
      get(path`vhosts` + "?columns=name,messages_parked,message_bytes,blocked_reason,tracing"), get(path`vhost-limits`),
    ]);
    const totals = overview.object_totals;
    patch(element,
      heading("Overview", muted(`All your vhosts on ${overview.cluster_name}`)),
      parkedNotice(vhosts),
      h("div", { class: "tiles" },
        tile("Queues", count(totals.queues), address("queues")),
        tile("Exchanges", count(totals.exchanges), address("exchanges")),
        tile("Connections", count(totals.connections), address("connections")),
        tile("Consumers", count(totals.consumers), address("consumers"))),
      h("div", { class: "columns" }, rates.draw(), depths.draw()),
      h("div", { class: "columns" },
        h("div", { class: "stack" }, backlogCard(longest.items.filter((queue) => queue.messages_ready)), vhostsCard(vhosts, limits)),
        h("div", { class: "stack" }, replicasCard(cluster), healthCard(overview, nodes.find((node) => node.name === `warren@${cluster.leader}`)))));
  }
  return { title: "Overview", element, refresh };
}

/** @param {Backlog[]} queues */
function backlogCard(queues) {
  return card("Longest queues", !queues.length ? empty("No message is waiting for a consumer.") : plainTable([
    { title: "Queue", cell: ({ vhost, name }) => h("a", { href: address("queue", { vhost, name }) }, name) },
    { title: "Vhost", value: (queue) => queue.vhost },
    numbers("Ready", (queue) => queue.messages_ready),
    { title: "Consumers", numeric: true, cell: (queue) => (queue.consumers || queue.type === "stream" ? count(queue.consumers) : badge("none", "warn")) },
  ], queues));
}

/**
 * Lists those that are blocked, and then the largest.
 * @param {Vhost[]} vhosts
 * @param {VhostLimits[]} limits
 */
function vhostsCard(vhosts, limits) {
  const maxBytes = new Map(limits.map(({ vhost, value }) => [vhost, value["max-bytes"]]));
  const limitOf = (/** @type {Vhost} */ { name }) => maxBytes.get(name) ?? -1;
  const ranked = vhosts.toSorted((a, b) => Number(!a.blocked_reason) - Number(!b.blocked_reason) || b.message_bytes - a.message_bytes);
  return card("Vhosts", plainTable([
    { title: "Vhost", cell: ({ name }) => h("a", { href: address("queues", { vhost: name }) }, name) },
    numbers("Size", (vhost) => vhost.message_bytes, bytes),
    { title: "Limit", numeric: true, cell: (vhost) => (limitOf(vhost) < 0 ? muted("none") : bytes(limitOf(vhost))) },
    { title: "", cell: ({ blocked_reason, tracing }) => (blocked_reason ? badge("blocked", "bad", blocked_reason) : tracing && badge("traced", "warn", "Its messages are copied to amq.rabbitmq.trace")) },
  ], ranked.slice(0, listedVhosts)), ranked.length > listedVhosts && muted(`and ${plural(ranked.length - listedVhosts, "more vhost")}`));
}

/** @param {Cluster} cluster */
function replicasCard({ members, problem }) {
  const state = (/** @type {Member} */ member) =>
    member.ready ? badge("ready", "good") : member.reachable ? badge("catching up", "warn") : badge("unreachable", "bad");
  return card("Replicas", problem && notice("warn", problem), plainTable([
    { title: "Node", value: (member) => member.name },
    { title: "Role", value: (member) => (members.length > 1 ? member.role : "only node") },
    { title: "State", cell: state },
    numbers("Batches behind", (member) => member.lag),
  ], members));
}

/**
 * @param {Overview} overview
 * @param {BrokerNode} [node] The one that answers, which alone has figures. Only monitoring users and administrators see it.
 */
function healthCard(overview, node) {
  const alarm = (/** @type {boolean} */ raised) => (raised ? badge("alarm", "bad") : badge("no alarm", "good"));
  const threshold = (/** @type {string} */ side, /** @type {number} */ limit) => limit > 0 && muted(` · blocks publishers ${side} ${bytes(limit)}`);
  return card("Broker", facts([
    ["Memory", node && [`${bytes(node.mem_used)} used`, threshold("above", node.mem_limit), alarm(node.mem_alarm)]],
    ["Disk", node && [`${bytes(node.disk_free)} free`, threshold("below", node.disk_free_limit), alarm(node.disk_free_alarm)]],
    ["Running for", node?.uptime !== undefined && duration(node.uptime)],
    ["Version", overview.product_version],
  ]));
}
