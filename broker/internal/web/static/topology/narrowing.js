// The part of a graph that is worth drawing.

import { plural } from "../ui/format.js";
import { isBuiltIn } from "../views/exchanges.js";
import { idOfTarget } from "./graph.js";

/** @import {Graph, GraphNode} from "./graph.js" */
/** @typedef {(node: GraphNode) => number} Distance How far a node is from what the user looks for, which has 0. */

// A graph of up to roomyNodes is drawn whole. A larger one has each exchange's queues folded, down to
// fewestUnfolded, and is then cut at mostNodes.
const roomyNodes = 60;
const fewestUnfolded = 4;
const mostNodes = 300;
const farAway = 1e6;

/**
 * @param {Graph} graph
 * @param {{search: string, focus?: string, explanation?: import("../types.js").Explanation}} interest
 * @returns {Graph & {hidden: number}} hidden counts the exchanges and queues that have no node of their own.
 */
export function narrow(graph, { search, focus, explanation }) {
  const matches = search ? graph.nodes.filter((node) => node.name.toLowerCase().includes(search.trim().toLowerCase())) : graph.nodes.filter((node) => node.id === focus);
  const best = bestOf(matches, search);
  for (const node of best) node.sought = true;
  const joined = new Set(graph.edges.flatMap((edge) => [edge.from, edge.to]));
  const whole = keep(graph, (node) => node.queue || !isBuiltIn(node.name) || joined.has(node.id) || node.lit || node.sought);
  const [fromBest, fromAny] = [distances(whole, best), distances(whole, matches)];
  let part = whole;
  if (search || focus) {
    part = keep(whole, (node) => fromAny.has(node.id) || (node.lit && !search));
  } else if (explanation && whole.nodes.length > roomyNodes) {
    const missed = new Set(explanation.hops.flatMap((hop) => hop.misses ?? []).map(idOfTarget));
    part = keep(whole, (node) => node.lit || missed.has(node.id));
  }
  /** @type {Distance} */
  const distance = ({ id, lit }) => Math.min(fromBest.get(id) ?? farAway, lit ? 0.1 : farAway, (fromAny.get(id) ?? farAway) + 0.25);
  if (part.nodes.length > roomyNodes) part = cut(fold(part, distance), distance);
  return { ...part, hidden: whole.nodes.length - part.nodes.filter((node) => !node.foldOf).length };
}

/**
 * Those with the very name, or else the shortest one.
 * @param {GraphNode[]} matches
 * @param {string} search
 */
function bestOf(matches, search) {
  const exact = matches.filter((node) => node.name === search);
  return exact.length ? exact : matches.toSorted((a, b) => a.name.length - b.name.length).slice(0, 1);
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
 * How many steps each node is from the given ones, if it feeds them or they feed it. One in a loop with them counts as nearer.
 * @param {Graph} graph
 * @param {GraphNode[]} nodes
 */
function distances(graph, nodes) {
  const ids = nodes.map((node) => node.id);
  const [fed, feeding] = [reach(graph, ids, "from", "to"), reach(graph, ids, "to", "from")];
  for (const [id, steps] of feeding) fed.set(id, steps && Math.min(steps, fed.get(id) ?? steps) - (fed.has(id) ? 0.5 : 0));
  return fed;
}

/**
 * Follows edges from their near end to their far end. Dead letters with a known route go straight to its queues, since
 * the other bindings of its exchanges do not take them.
 * @param {Graph} graph
 * @param {string[]} ids
 * @param {"from" | "to"} near
 * @param {"from" | "to"} far
 */
function reach(graph, ids, near, far) {
  const start = new Set(ids);
  const isQueue = (/** @type {string} */ id) => id.startsWith("queue:");
  const steps = graph.edges.flatMap(({ from, to, reaches }) => (reaches ?? [to]).map((to) => ({ from, to, passing: Boolean(reaches) && !isQueue(to) })));
  const stepsAt = Map.groupBy(steps, (step) => step[near]);
  const [reached, passed] = [new Map(ids.map((id) => [id, 0])), new Map()];
  for (const [id, taken] of reached) {
    for (const step of stepsAt.get(id) ?? []) {
      if (step.passing && near === "from") passed.set(step.to, passed.get(step.to) ?? taken + 1);
      else if (!reached.has(step[far]) && (!step.passing || start.has(id))) reached.set(step[far], taken + 1);
    }
  }
  return new Map([...passed, ...reached]);
}

/**
 * Gives each exchange a share of the room, and one node for its queues beyond that.
 * @param {Graph} graph
 * @param {Distance} distance
 * @returns {Graph}
 */
function fold(graph, distance) {
  const bindings = graph.edges.filter((edge) => edge.kind === "binding" && edge.from.startsWith("exchange:"));
  const sourceOf = new Map(bindings.sort((a, b) => Number(a.lit ?? 0) - Number(b.lit ?? 0)).map((edge) => [edge.to, edge.from]));
  const families = Map.groupBy(graph.nodes.filter((node) => node.queue), (node) => sourceOf.get(node.id));
  const share = Math.max(fewestUnfolded, Math.floor(roomyNodes / 2 / families.size));
  const folded = new Set();
  /** @type {Graph} */
  const folds = { nodes: [], edges: [] };
  for (const [from, queues] of families) {
    const rest = queues.sort((a, b) => distance(a) - distance(b)).slice(share);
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
 * Keeps the first mostNodes: the nearest, each with its destinations.
 * @param {Graph} graph
 * @param {Distance} distance
 */
function cut(graph, distance) {
  const edgesFrom = Map.groupBy(graph.edges, (edge) => edge.from);
  const nearest = graph.nodes.toSorted((a, b) => distance(a) - distance(b));
  const ranked = new Set([
    ...nearest.filter((node) => node.lit || node.sought).map((node) => node.id),
    ...graph.edges.filter((edge) => edge.to === nearest[0].id).slice(0, roomyNodes).map((edge) => edge.from),
    ...nearest.flatMap(({ id }) => [id, ...(edgesFrom.get(id) ?? []).map((edge) => edge.to)]),
  ]);
  const kept = new Set([...ranked].slice(0, mostNodes));
  return keep(graph, (node) => kept.has(node.id));
}
