// The words beside the graph: the broker's account of a route, and the node in focus.

import { address } from "../place.js";
import { h } from "../ui/dom.js";
import { count, exchangeName, perSecond, plural, rateOf, span } from "../ui/format.js";
import { badge, card, code, facts, link, managedNotice, muted, notice } from "../ui/parts.js";
import { importEnd } from "../views/imports.js";
import { labelOf } from "./graph.js";

/** @import {Explanation, Hop, ImportTarget, Target} from "../types.js" */

const mostListed = 12;

/**
 * @param {string} vhost
 * @param {Explanation} explanation
 */
export function routeCard(vhost, { queues, imports = [], refused, full, delayed = {}, duplicate, hops }) {
  const imported = imports.length ? `, ${count(imports.length)} by import` : "";
  return card("Route",
    refused ? notice("bad", `A client cannot publish this: ${refused}`)
      : queues.length || imports.length ? notice("good", `It reaches ${plural(queues.length + imports.length, "queue")}${imported}.`)
      : notice("warn", "It reaches no queue."),
    full && notice("warn", `Full, and would turn it away now: ${full.join(", ")}`),
    duplicate && notice("warn", `A duplicate now, which would not be put in: ${duplicate.join(", ")}`),
    [...Map.groupBy(Object.keys(delayed), (queue) => delayed[queue])].map(([wait, names]) =>
      notice("plain", `It would wait ${span(wait)} in: ${names.join(", ")}`)),
    hops.slice(0, mostListed).map((hop) => describeHop(vhost, hop)),
    hops.length > mostListed && muted(`and ${plural(hops.length - mostListed, "more exchange")}`));
}

/**
 * @param {string} vhost
 * @param {Hop} hop
 */
function describeHop(vhost, hop) {
  const misses = hop.misses ?? [];
  const others = (hop.unmatched ?? 0) - misses.length;
  const target = (/** @type {Target} */ binding) => [link(binding.destination_type, binding.destination), " ", labelOf(binding) && code(labelOf(binding))];
  const importer = (/** @type {ImportTarget} */ i) => [importEnd(vhost, "queue", i.vhost, i.destination), " ", labelOf(i) && code(labelOf(i))];
  const matched = [...(hop.matched ?? []), ...(hop.imports ?? [])];
  const hit = { class: "hit" };
  return h("div", { class: "hop" },
    h("h3", {}, exchangeName(hop.exchange), badge(hop.type)),
    h("ul", {},
      matched.slice(0, mostListed).map((binding) => h("li", hit, "vhost" in binding ? importer(binding) : target(binding))),
      matched.length > mostListed && h("li", hit, `and ${count(matched.length - mostListed)} more`),
      hop.alternate && h("li", hit, link("exchange", hop.alternate), muted(" as its alternate exchange")),
      misses.map((miss) => h("li", { class: "miss" }, target(miss), h("small", {}, miss.reason))),
      hop.import_misses?.map((miss) => h("li", { class: "miss" }, importer(miss), h("small", {}, miss.reason))),
      others > 0 && h("li", { class: "miss" }, muted(plural(others, misses.length ? "other binding" : "binding"))),
      hop.notes?.map((note) => h("li", {}, h("small", {}, note)))));
}

/** @param {import("../types.js").DeadLetterRoute} route */
function describeDeadLetters({ exchange, exact, queues = [] }) {
  if (!exact) return exchange ? ["Go to ", link("exchange", exchange)] : "Go to the queue that their routing key names";
  const links = queues.slice(0, mostListed).flatMap((name, i) => [i > 0 ? ", " : "Go to ", link("queue", name)]);
  return queues.length ? [links, queues.length > mostListed && ` and ${count(queues.length - mostListed)} more`] : badge("reach no queue", "warn");
}

/** @param {import("./graph.js").GraphNode} node */
export function nodeCard({ name, queue, exchange, foreign, deadLetters }) {
  if (foreign?.shovel) return card(exchangeName(name), muted(`An end of the shovel ${foreign.shovel}, at ${foreign.vhost}.`));
  if (foreign) {
    return card(exchangeName(name), muted(foreign.kind === "exchange"
      ? `An exchange in the vhost ${foreign.vhost}, from which this vhost imports.`
      : `The vhost ${foreign.vhost} imports from this one.`));
  }
  const kind = queue ? "queue" : "exchange";
  return card(exchangeName(name),
    queue && facts([
      ["Ready", count(queue.messages_ready)], ["Delayed", count(queue.messages_delayed)],
      ["Unacknowledged", count(queue.messages_unacknowledged)], ["Consumers", count(queue.consumers)],
      ["In", perSecond(rateOf(queue, "publish"))], ["Out", perSecond(rateOf(queue, "deliver_get"))],
      ["Dead letters", deadLetters && describeDeadLetters(deadLetters)],
    ]),
    exchange && facts([
      ["Type", exchange.type],
      ["Published to it", perSecond(rateOf(exchange, "publish_in"))], ["Queued from those", perSecond(rateOf(exchange, "publish_out"))],
    ]),
    managedNotice(queue ?? exchange ?? {}),
    h("a", { class: "button", href: address(kind, { name }) }, `Open the ${kind}`));
}

export function keyCard() {
  const entry = (/** @type {string} */ sample, /** @type {string} */ meaning) => h("li", {}, h("i", { class: sample }), meaning);
  return card("Where will a message go?",
    muted("Pick an exchange and type a routing key or headers. The broker's own router answers, and nothing is published. Click a node to see only what leads to and from it."),
    h("ul", { class: "key" },
      entry("node exchange", "Exchange"), entry("node queue", "Queue"), entry("node queue foreign", "In another vhost"), entry("line", "Binding"),
      entry("line alternate", "Alternate exchange"), entry("line dead-letter", "Dead letters"), entry("line shovel", "Shovel"),
      entry("mark", "Managed by the operator"),
      h("li", {}, h("span", { class: "stuck" }, "9 ready"), "Waiting, with no consumer")));
}
