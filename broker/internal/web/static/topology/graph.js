// The topology as nodes and edges. It decides no routing: paths, dead letters' routes and alternates come from the broker.

import { tableLines } from "../json.js";
import { compareText, span } from "../ui/format.js";

/** @import {Binding, DeadLetterRoute, Exchange, Explanation, Import, ImportTarget, Kind, Queue, Routes, Shovel, Target} from "../types.js" */

/**
 * @typedef {object} GraphNode
 * @property {string} id
 * @property {string} name
 * @property {Exchange} [exchange]
 * @property {Queue} [queue]
 * @property {DeadLetterRoute} [deadLetters]
 * @property {string} [foldOf] For a node that stands for many queues, the id of their exchange.
 * @property {{kind: Kind, vhost: string, named: boolean, shovel?: string}} [foreign] For the far end of an import or a shovel. Unnamed, it is all of a vhost's queues.
 * @property {boolean} [lit]
 * @property {boolean} [sought] It is what the user has searched for, or the best match.
 * @property {string} [outcome] For a queue on the lit path, if the message would not be ready in it at once.
 */

/**
 * @typedef {object} Edge
 * @property {string} from
 * @property {string} to
 * @property {"binding" | "alternate" | "dead-letter" | "shovel"} kind
 * @property {string[]} labels One for each binding between the two.
 * @property {string[]} [reaches] For dead letters with a route that is known, the only nodes that they come to.
 * @property {boolean} [lit]
 */

/** @typedef {{nodes: GraphNode[], edges: Edge[]}} Graph */
/** @typedef {{vhost: string, exchanges: Exchange[], queues: Queue[], bindings: Binding[], imports: Import[], routes: Routes, shovels: Shovel[]}} Topology */

/**
 * @param {Kind} kind
 * @param {unknown} name
 */
export const idOf = (kind, name) => `${kind}:${name}`;

/** @param {Target} binding */
export const idOfTarget = (binding) => idOf(binding.destination_type, binding.destination);

/** @param {Target | ImportTarget} binding */
export const labelOf = (binding) => [binding.routing_key, ...tableLines(binding.arguments)].filter(Boolean).join(" ");

/**
 * @param {Topology} topology
 * @param {Explanation} [explanation] The path to light up.
 * @returns {Graph}
 */
export function buildGraph({ vhost, exchanges, queues, bindings, imports, routes, shovels }, explanation) {
  /** @type {Map<string, GraphNode>} */
  const nodes = new Map();
  for (const exchange of exchanges) nodes.set(idOf("exchange", exchange.name), { id: idOf("exchange", exchange.name), name: exchange.name, exchange });
  for (const queue of queues) nodes.set(idOf("queue", queue.name), { id: idOf("queue", queue.name), name: queue.name, queue });

  /** @type {(kind: Kind, home: string, name?: string) => string} */
  const endOfImport = (kind, home, name) => {
    if (home === vhost) return idOf(kind, name);
    const id = `foreign-${idOf(kind, JSON.stringify([home, name]))}`;
    if (!nodes.has(id)) nodes.set(id, { id, name: name ?? home, foreign: { kind, vhost: home, named: name !== undefined } });
    return id;
  };

  /** @type {Map<string, Edge>} */
  const edges = new Map();
  /** @type {(from: string, to: string, kind: Edge["kind"], label?: string, lit?: boolean) => Edge | undefined} */
  const join = (from, to, kind, label, lit) => {
    if (from === to || !nodes.has(from) || !nodes.has(to)) return undefined;
    const key = JSON.stringify([from, to, kind]);
    const edge = edges.get(key) ?? { from, to, kind, labels: [], lit };
    // A lit edge names only the bindings that matched.
    if (label && edge.lit === lit) edge.labels.push(label);
    edges.set(key, edge);
    return edge;
  };

  for (const hop of explanation?.hops ?? []) {
    const from = idOf("exchange", hop.exchange);
    for (const binding of hop.matched ?? []) join(from, idOfTarget(binding), "binding", hop.exchange && labelOf(binding), true);
    const importers = (hop.imports ?? []).map((i) => {
      const to = endOfImport("queue", i.vhost, i.destination);
      join(from, to, "binding", labelOf(i), true);
      return to;
    });
    if (hop.alternate) join(from, idOf("exchange", hop.alternate), "alternate", "if unrouted", true);
    for (const id of [from, ...importers, ...(hop.matched ?? []).map(idOfTarget)]) Object.assign(nodes.get(id) ?? {}, { lit: true });
  }
  /** @type {(queue: string, outcome: string) => unknown} */
  const mark = (queue, outcome) => Object.assign(nodes.get(idOf("queue", queue)) ?? {}, { outcome });
  for (const [queue, wait] of Object.entries(explanation?.delayed ?? {})) mark(queue, `waits ${span(wait)}`);
  for (const queue of explanation?.duplicate ?? []) mark(queue, "duplicate");
  for (const binding of bindings) join(idOf("exchange", binding.source), idOfTarget(binding), "binding", labelOf(binding));
  for (const i of imports) join(endOfImport("exchange", i.source_vhost, i.source), endOfImport("queue", i.vhost, i.destination), "binding", labelOf(i));
  for (const [name, alternate] of Object.entries(routes.alternates)) join(idOf("exchange", name), idOf("exchange", alternate), "alternate", "if unrouted");
  for (const route of routes.dead_letters) {
    const targets = (route.queues ?? []).map((name) => idOf("queue", name));
    const reaches = route.exact ? [...targets, ...(route.exchanges ?? []).map((name) => idOf("exchange", name))] : undefined;
    for (const from of route.from.map((name) => idOf("queue", name))) {
      Object.assign(nodes.get(from) ?? {}, { deadLetters: route });
      // An edge to the default exchange would seem to lead on to every queue.
      if (route.exchange === "") for (const to of targets) join(from, to, "dead-letter");
      else Object.assign(join(from, idOf("exchange", route.exchange), "dead-letter", route.routing_key) ?? {}, { reaches });
    }
  }
  /** @type {(shovel: Shovel, side: "src" | "dest") => string} */
  const endOfShovel = (shovel, side) => {
    const [uri, queue] = [shovel[`${side}_uri`], shovel[`${side}_queue`]];
    const [kind, name] = /** @type {[Kind, string]} */ (queue ? ["queue", queue] : ["exchange", shovel[`${side}_exchange`] ?? "*"]);
    if ([vhost === "/" && "amqp://", `amqp:///${encodeURIComponent(vhost)}`].includes(uri) && nodes.has(idOf(kind, name))) return idOf(kind, name);
    const id = `shovel-${idOf(kind, JSON.stringify([uri, name]))}`;
    nodes.set(id, { id, name, foreign: { kind, vhost: uri, named: true, shovel: shovel.name } });
    return id;
  };
  for (const shovel of shovels) join(endOfShovel(shovel, "src"), endOfShovel(shovel, "dest"), "shovel", `shovel ${shovel.name}`);
  // Every queue can be reached by its name. That is drawn only for one that nothing else feeds.
  const fed = new Set([...edges.values()].map((edge) => edge.to));
  for (const { name } of queues) if (!fed.has(idOf("queue", name))) join(idOf("exchange", ""), idOf("queue", name), "binding");
  return { nodes: [...nodes.values()].sort((a, b) => compareText(a.id, b.id)), edges: [...edges.values()] };
}
