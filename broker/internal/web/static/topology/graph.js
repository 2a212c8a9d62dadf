// The topology as nodes and edges, and the part of it that is worth drawing. It decides no routing: a path comes from the broker.

import { tableLines } from "../json.js";
import { compareText, plural, span } from "../ui/format.js";
import { isBuiltIn } from "../views/exchanges.js";

/** @import {Binding, Exchange, Explanation, Import, ImportTarget, Kind, Policy, Queue, Target} from "../types.js" */

/**
 * @typedef {object} GraphNode
 * @property {string} id
 * @property {string} name
 * @property {Exchange} [exchange]
 * @property {Queue} [queue]
 * @property {string} [foldOf] For a node that stands for many queues, the id of their exchange.
 * @property {{kind: Kind, vhost: string, named: boolean}} [foreign] For the far end of an import. Unnamed, it is all of a vhost's queues.
 * @property {boolean} [lit]
 * @property {string} [outcome] For a queue on the lit path, if the message would not be ready in it at once.
 */

/**
 * @typedef {object} Edge
 * @property {string} from
 * @property {string} to
 * @property {"binding" | "alternate" | "dead-letter"} kind
 * @property {string[]} labels One for each binding between the two.
 * @property {boolean} [lit]
 */

/** @typedef {{nodes: GraphNode[], edges: Edge[]}} Graph */
/** @typedef {{vhost: string, exchanges: Exchange[], queues: Queue[], bindings: Binding[], imports: Import[], policies: Policy[]}} Topology */

// A graph of up to roomyNodes is drawn whole. A larger one has each exchange's queues folded, down to
// fewestUnfolded, and is then cut at mostNodes.
const roomyNodes = 60;
const fewestUnfolded = 4;
const mostNodes = 300;

/**
 * @param {Kind} kind
 * @param {unknown} name
 */
export const idOf = (kind, name) => `${kind}:${name}`;

/** @param {Target} binding */
const idOfTarget = (binding) => idOf(binding.destination_type, binding.destination);

/** @param {Target | ImportTarget} binding */
export const labelOf = (binding) => [binding.routing_key, ...tableLines(binding.arguments)].filter(Boolean).join(" ");

/**
 * @param {Topology} topology
 * @param {Explanation} [explanation] The path to light up.
 * @returns {Graph}
 */
export function buildGraph({ vhost, exchanges, queues, bindings, imports, policies }, explanation) {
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
  /** @type {(from: string, to: string, kind: Edge["kind"], label?: string, lit?: boolean) => void} */
  const join = (from, to, kind, label, lit) => {
    if (from === to || !nodes.has(from) || !nodes.has(to)) return;
    const key = JSON.stringify([from, to, kind]);
    const edge = edges.get(key) ?? { from, to, kind, labels: [], lit };
    // A lit edge names only the bindings that matched.
    if (label && edge.lit === lit) edge.labels.push(label);
    edges.set(key, edge);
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
  for (const { name, policy, arguments: given } of exchanges) {
    const alternate = given["alternate-exchange"] ?? policies.find((p) => p.name === policy)?.definition["alternate-exchange"];
    if (alternate !== undefined) join(idOf("exchange", name), idOf("exchange", alternate), "alternate", "if unrouted");
  }
  const bound = new Set([...bindings.map(idOfTarget), ...imports.map((i) => endOfImport("queue", i.vhost, i.destination))]);
  for (const { name, arguments: given, effective_policy_definition: policy } of queues) {
    const deadLetters = given["x-dead-letter-exchange"] ?? policy["dead-letter-exchange"];
    if (deadLetters !== undefined) join(idOf("queue", name), idOf("exchange", deadLetters), "dead-letter");
    if (!bound.has(idOf("queue", name))) join(idOf("exchange", ""), idOf("queue", name), "binding");
  }
  return { nodes: [...nodes.values()].sort((a, b) => compareText(a.id, b.id)), edges: [...edges.values()] };
}

/**
 * Picks what to draw.
 * @param {Graph} graph
 * @param {{search: string, focus?: string, explanation?: Explanation}} interest
 * @returns {Graph & {hidden: number}} hidden counts the exchanges and queues that have no node of their own.
 */
export function narrow(graph, { search, focus, explanation }) {
  const joined = new Set(graph.edges.flatMap((edge) => [edge.from, edge.to]));
  const whole = keep(graph, (node) => node.queue || !isBuiltIn(node.name) || joined.has(node.id) || node.lit || node.id === focus);
  let part = whole;
  if (search || focus) {
    const wanted = whole.nodes.filter((node) => (search ? node.name.toLowerCase().includes(search.toLowerCase()) : node.id === focus)).map((node) => node.id);
    const related = new Set([...reach(whole, wanted, "from", "to"), ...reach(whole, wanted, "to", "from")]);
    part = keep(whole, (node) => related.has(node.id) || (node.lit && !search));
  } else if (explanation && whole.nodes.length > roomyNodes) {
    const missed = new Set(explanation.hops.flatMap((hop) => hop.misses ?? []).map(idOfTarget));
    part = keep(whole, (node) => node.lit || missed.has(node.id));
  }
  if (part.nodes.length > roomyNodes) part = cut(fold(part, focus), focus);
  return { ...part, hidden: whole.nodes.length - part.nodes.filter((node) => !node.foldOf).length };
}

/**
 * @param {Graph} graph
 * @param {(node: GraphNode) => unknown} wanted
 * @returns {Graph}
 */
function keep(graph, wanted) {
  const nodes = graph.nodes.filter(wanted);
  const ids = new Set(nodes.map((node) => node.id));
  return { nodes, edges: graph.edges.filter((edge) => ids.has(edge.from) && ids.has(edge.to)) };
}

/**
 * The given nodes, and all that edges lead to from their near end to their far end.
 * @param {Graph} graph
 * @param {string[]} ids
 * @param {"from" | "to"} near
 * @param {"from" | "to"} far
 */
function reach(graph, ids, near, far) {
  const edgesAt = Map.groupBy(graph.edges, (edge) => edge[near]);
  const reached = new Set(ids);
  for (const id of reached) for (const edge of edgesAt.get(id) ?? []) reached.add(edge[far]);
  return reached;
}

/**
 * Gives each exchange a share of the room, and one node for its queues beyond that.
 * @param {Graph} graph
 * @param {string} [focus]
 * @returns {Graph}
 */
function fold(graph, focus) {
  const rank = (/** @type {GraphNode} */ node) => (node.id === focus ? 2 : node.lit ? 1 : 0);
  const sourceOf = new Map(graph.edges.toSorted((a, b) => Number(a.lit ?? 0) - Number(b.lit ?? 0)).map((edge) => [edge.to, edge.from]));
  const families = Map.groupBy(graph.nodes.filter((node) => node.queue), (node) => sourceOf.get(node.id));
  const share = Math.max(fewestUnfolded, Math.floor(roomyNodes / 2 / families.size));
  const folded = new Set();
  /** @type {Graph} */
  const folds = { nodes: [], edges: [] };
  for (const [from, queues] of families) {
    const rest = queues.sort((a, b) => rank(b) - rank(a)).slice(share);
    if (!from || rest.length < 2) continue;
    for (const node of rest) folded.add(node);
    const reached = rest.filter((node) => node.lit).length;
    const [id, lit] = [`fold:${from}`, reached > 0];
    folds.nodes.push({ id, name: plural(rest.length, "more queue") + (lit ? `, ${reached} reached` : ""), foldOf: from, lit });
    folds.edges.push({ from, to: id, kind: "binding", labels: [], lit });
  }
  const rest = keep(graph, (node) => !folded.has(node));
  return { nodes: [...rest.nodes, ...folds.nodes], edges: [...rest.edges, ...folds.edges] };
}

/**
 * Keeps the first mostNodes: the focus and the lit path, and then each exchange with its destinations.
 * @param {Graph} graph
 * @param {string} [focus]
 */
function cut(graph, focus) {
  const edgesFrom = Map.groupBy(graph.edges, (edge) => edge.from);
  const ranked = new Set([
    focus,
    ...graph.nodes.filter((node) => node.lit).map((node) => node.id),
    ...graph.nodes.flatMap(({ id }) => [id, ...(edgesFrom.get(id) ?? []).map((edge) => edge.to)]),
  ].filter(Boolean));
  const kept = new Set([...ranked].slice(0, mostNodes));
  return keep(graph, (node) => kept.has(node.id));
}
