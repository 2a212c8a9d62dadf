// One vhost at a glance, and the broker that it is on.

import { get, path } from "../api.js";
import { parkedNotice } from "../messages/parked.js";
import { address } from "../place.js";
import { chart, pointsOf } from "../ui/chart.js";
import { h, patch } from "../ui/dom.js";
import { bytes, count, duration, perSecond, plural, visible } from "../ui/format.js";
import { badge, card, empty, facts, heading, link, muted, notice, tile } from "../ui/parts.js";
import { numbers, plainTable } from "../ui/table.js";

/** @import {BrokerNode, Cluster, History, Member, Overview, ParkingVhost, Problem, Queue, Vhost, View} from "../types.js" */
/** @typedef {{vhost: string, value: Record<string, number | undefined>}} VhostLimits */

const listedVhosts = 10;
const listedProblems = 10;
const longestQueues = "?page=1&page_size=6&sort=messages_ready&sort_reverse=true&columns=name,type,messages_ready,consumers";

/**
 * @param {import("../shell.js").Context} context
 * @returns {View}
 */
export function overviewView({ user, vhost }) {
  const administers = user.tags.includes("administrator");
  const monitors = administers || user.tags.includes("monitoring");
  const element = h("div", { class: "stack" }, heading("Overview"));
  async function refresh() {
    /** @type {[Overview, History, Problem[], Cluster, BrokerNode[], (Vhost & ParkingVhost)[], VhostLimits[]]} */
    const [overview, history, problems, cluster, nodes, vhosts, limits] = await Promise.all([
      get(path`warren/overview/${vhost}`), get(path`warren/history/${vhost}`), get(path`warren/problems/${vhost}`),
      get(path`warren/cluster`), monitors ? get(path`nodes`) : [],
      get(path`vhosts` + "?columns=name,messages_parked,message_bytes,blocked_reason,permitted,tracing"), get(path`vhost-limits`),
    ]);
    // A monitoring user sees the totals and the clients of every vhost, and the queues only of its own.
    const mayList = administers || vhosts.some(({ name, permitted }) => name === vhost && permitted);
    /** @type {{items: Queue[]} | undefined} */
    const longest = mayList ? await get(path`queues/${vhost}` + longestQueues) : undefined;
    const totals = overview.object_totals;
    patch(element,
      heading("Overview", muted(`The vhost ${visible(vhost)} on ${overview.cluster_name}`)),
      h("div", { class: "stack" }, parkedNotice(vhosts), problemsCard(problems)),
      h("div", { class: "tiles" },
        tile("Queues", count(totals.queues), mayList ? address("queues") : undefined),
        tile("Exchanges", count(totals.exchanges), mayList ? address("exchanges") : undefined),
        tile("Connections", count(totals.connections), address("connections")),
        tile("Consumers", count(totals.consumers), address("consumers"))),
      h("div", { class: "columns" },
        chart("Message rates", ["Published", "Delivered", "Acknowledged", "Unroutable"], perSecond, pointsOf(history, "publish", "deliver_get", "ack", "unroutable")),
        chart("Queued messages", ["Ready", "Unacknowledged", "Delayed"], count, pointsOf(history, "ready", "unacknowledged", "delayed"))),
      h("div", { class: "columns" },
        h("div", { class: "stack" }, backlogCard(longest?.items.filter((queue) => queue.messages_ready)), vhostsCard(vhosts, limits)),
        h("div", { class: "stack" }, replicasCard(cluster), healthCard(overview, nodes.find((node) => node.name === `warren@${cluster.leader}`)))));
  }
  return { title: "Overview", element, refresh };
}

/** @param {Problem[]} problems Parked messages and blocked publishers are left out, since they have notices of their own. */
function problemsCard(problems) {
  const listed = problems.filter(({ text }) => !text.startsWith("publishers are blocked") && !text.endsWith("parked in place of being dropped"));
  const subject = (/** @type {Problem} */ { kind, name = "" }) =>
    kind === "queue" || kind === "exchange" ? link(kind, name) : kind === "shovel" ? h("a", { href: address("shovels", { filter: name }) }, visible(name)) : visible(name);
  return listed.length > 0 && card("Needs attention",
    h("ul", { class: "problems" }, listed.slice(0, listedProblems).map((problem, i) =>
      h("li", { "data-key": JSON.stringify([problem.kind, problem.name, i]) }, badge(problem.kind, problem.critical ? "bad" : "warn"), " ", problem.name && [subject(problem), " · "], problem.text))),
    listed.length > listedProblems && muted(`and ${count(listed.length - listedProblems)} more, which the command warren status lists`));
}

/** @param {Queue[] | undefined} queues */
function backlogCard(queues) {
  return card("Longest queues",
    !queues ? empty("You have no permissions in this vhost, so its queues are not shown.")
      : !queues.length ? empty("No message is waiting for a consumer.")
      : plainTable([
        { title: "Queue", cell: ({ name }) => link("queue", name) },
        numbers("Ready", (queue) => queue.messages_ready),
        { title: "Consumers", numeric: true, cell: (queue) => (queue.consumers || queue.type === "stream" ? count(queue.consumers) : badge("none", "warn")) },
      ], queues, (queue) => queue.name));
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
  return card("All your vhosts", plainTable([
    { title: "Vhost", cell: ({ name }) => h("a", { href: address("overview", { vhost: name }) }, visible(name)) },
    numbers("Size", (vhost) => vhost.message_bytes, bytes),
    { title: "Limit", numeric: true, cell: (vhost) => (limitOf(vhost) < 0 ? muted("none") : bytes(limitOf(vhost))) },
    { title: "", cell: ({ blocked_reason, tracing }) => (blocked_reason ? badge("blocked", "bad", blocked_reason) : tracing && badge("traced", "warn", "Its messages are copied to amq.rabbitmq.trace")) },
  ], ranked.slice(0, listedVhosts), (vhost) => vhost.name), ranked.length > listedVhosts && muted(`and ${plural(ranked.length - listedVhosts, "more vhost")}`));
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
  ], members, (member) => member.name));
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
