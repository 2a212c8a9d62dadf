// Lays a graph out in columns, left to right. Unconnected parts go one below the other, and an edge
// that skips a column gets a lane there, so that it passes behind no node.

/** @import {Edge, Graph, GraphNode} from "./graph.js" */

/**
 * A node's place, or a lane's. y is its middle, and roomy says that its column has room for labels.
 * @typedef {{node?: GraphNode, column: number, x: number, y: number, height: number, roomy?: boolean, before: Box[], after: Box[]}} Box
 */

/**
 * An edge's way through boxes, always left to right: one that closes a cycle is backward.
 * port is where it meets the last box, from that box's middle.
 * @typedef {{edge: Edge, boxes: Box[], backward: boolean, port: number, labelled: boolean}} Route
 */

export const nodeWidth = 168;
const nodeHeight = 50;
const laneHeight = 4;
const portSpacing = 20;
const mostLabels = 6;
const rowGap = 12;
const partGap = 28;
const labelGap = 156;
const plainGap = 52;
const margin = 20;
// An exchange with many queues stays this near the first, so that both are on the screen.
const longestDrop = 190;

/** @param {Graph} graph */
export function layOut(graph) {
  const byId = new Map(graph.nodes.map((node) => [node.id, newBox(0, nodeHeight, node)]));
  const boxOf = (/** @type {string} */ id) => /** @type {Box} */ (byId.get(id));
  /** @type {Route[]} */
  const routes = graph.edges.map((edge) => ({ edge, boxes: [boxOf(edge.from), boxOf(edge.to)], backward: false, port: 0, labelled: false }));
  const boxes = [...byId.values()];
  assignColumns(boxes, routes);
  assignPorts(routes);
  const all = [...boxes, ...routes.flatMap(addLanes)];
  let bottom = margin - partGap;
  for (const part of connectedParts(all)) bottom = placeRows(part, bottom + partGap);
  return { boxes, routes, width: placeColumns(all, routes) + margin, height: bottom + margin };
}

/**
 * @param {number} column
 * @param {number} height
 * @param {GraphNode} [node]
 * @returns {Box}
 */
const newBox = (column, height, node) => ({ node, column, height, x: 0, y: 0, before: [], after: [] });

/**
 * Turns round the edges that close a cycle, and puts each node right of all that lead to it.
 * @param {Box[]} boxes
 * @param {Route[]} routes
 */
function assignColumns(boxes, routes) {
  const leaving = Map.groupBy(routes, (route) => route.boxes[0]);
  const entered = new Set(routes.map((route) => route.boxes[1]));
  /** @type {Set<Box>} */
  const seen = new Set();
  /** @type {Set<Box>} */
  const finished = new Set();
  const visit = (/** @type {Box} */ box) => {
    if (seen.has(box)) return;
    seen.add(box);
    for (const route of leaving.get(box) ?? []) {
      route.backward = seen.has(route.boxes[1]) && !finished.has(route.boxes[1]);
      visit(route.boxes[1]);
    }
    finished.add(box);
  };
  [...loopStarts(routes, leaving), ...boxes.filter((box) => !entered.has(box)), ...boxes].forEach(visit);
  for (const route of routes) if (route.backward) route.boxes.reverse();

  const rightward = Map.groupBy(routes, (route) => route.boxes[0]);
  for (const box of [...finished].reverse()) {
    for (const { boxes: [, next] } of rightward.get(box) ?? []) next.column = Math.max(next.column, box.column + 1);
  }
  // A source moves up to its nearest destination.
  for (const [box, own] of rightward) if (!entered.has(box)) box.column = Math.min(...own.map((route) => route.boxes[1].column)) - 1;
}

/**
 * Where to enter a retry loop, so that it is the last dead-letter edge that leads back: at the
 * exchange with the most bindings to queues that are not just for waiting out a TTL.
 * @param {Route[]} routes
 * @param {Map<Box, Route[]>} leaving
 */
function loopStarts(routes, leaving) {
  const weight = (/** @type {Box} */ box) => (leaving.get(box) ?? [])
    .filter((route) => !route.boxes[1].node?.queue?.arguments["x-message-ttl"])
    .reduce((sum, route) => sum + 1 + route.edge.labels.length, 0);
  const targets = new Set(routes.filter((route) => route.edge.kind === "dead-letter").map((route) => route.boxes[1]));
  return [...targets].sort((a, b) => weight(b) - weight(a));
}

/**
 * Gives each label a row of its own on the node that it leads to. Edges without one share a row.
 * @param {Route[]} routes
 */
function assignPorts(routes) {
  for (const [box, arriving] of Map.groupBy(routes, (route) => route.boxes[1])) {
    const candidates = arriving.filter((route) => route.edge.labels.length || route.backward);
    const labelled = (candidates.length > mostLabels ? candidates.filter((route) => route.edge.lit) : candidates).slice(0, mostLabels);
    const rows = labelled.length + Number(labelled.length < arriving.length);
    box.height = Math.max(nodeHeight, rows * portSpacing + 4);
    for (const route of arriving) {
      route.labelled = labelled.includes(route);
      route.port = ((route.labelled ? labelled.indexOf(route) : rows - 1) - (rows - 1) / 2) * portSpacing;
    }
  }
}

/** @param {Route} route */
function addLanes(route) {
  const [first, last] = route.boxes;
  const lanes = Array.from({ length: last.column - first.column - 1 }, (_, i) => newBox(first.column + 1 + i, laneHeight));
  route.boxes = [first, ...lanes, last];
  route.boxes.slice(1).forEach((box, i) => {
    box.before.push(route.boxes[i]);
    route.boxes[i].after.push(box);
  });
  return lanes;
}

/** @param {Box[]} boxes */
function connectedParts(boxes) {
  /** @type {Map<Box, Box>} */
  const founder = new Map();
  for (const first of boxes) {
    if (founder.has(first)) continue;
    const part = new Set([first]);
    for (const box of part) {
      founder.set(box, first);
      for (const neighbour of [...box.before, ...box.after]) part.add(neighbour);
    }
  }
  return [...Map.groupBy(boxes, (box) => founder.get(box)).values()];
}

/**
 * Sweeps to and fro, moving each box level with its neighbours. It gives the part's bottom.
 * @param {Box[]} part
 * @param {number} top
 */
function placeRows(part, top) {
  const columns = [...Map.groupBy(part, (box) => box.column)].sort(([a], [b]) => a - b).map(([, column]) => column);
  const level = (/** @type {Box[]} */ boxes) => boxes.reduce((sum, box) => sum + box.y, 0) / boxes.length;
  const byBefore = (/** @type {Box} */ box) => (box.before.length ? level(box.before) : box.y);
  const byAfter = (/** @type {Box} */ box) =>
    box.after.length ? Math.min(level(box.after), Math.min(...box.after.map((next) => next.y)) + longestDrop) : box.y;
  for (let sweep = 0; sweep < 3; sweep++) {
    for (const column of columns) stack(column, byBefore);
    for (const column of columns.toReversed()) stack(column, byAfter);
  }
  const shift = top - part.reduce((least, box) => Math.min(least, box.y - box.height / 2), Infinity);
  for (const box of part) box.y = Math.round(box.y + shift);
  return part.reduce((most, box) => Math.max(most, box.y + box.height / 2), top);
}

/**
 * Puts a column's boxes as near their wanted levels as they fit. Those that would overlap form a run,
 * which moves as one.
 * @param {Box[]} column
 * @param {(box: Box) => number} wanted
 */
function stack(column, wanted) {
  for (const box of column) box.y = wanted(box);
  column.sort((a, b) => a.y - b.y);
  /** @type {{boxes: Box[], shift: number}[]} */
  const runs = [];
  let packed = 0;
  for (const box of column) {
    const tight = packed + box.height / 2;
    packed += box.height + rowGap;
    let run = { boxes: [box], shift: box.y - tight };
    box.y = tight;
    for (let above; (above = runs.at(-1)) && above.shift > run.shift; runs.pop()) {
      const boxes = above.boxes.concat(run.boxes);
      run = { boxes, shift: (above.shift * above.boxes.length + run.shift * run.boxes.length) / boxes.length };
    }
    runs.push(run);
  }
  for (const { boxes, shift } of runs) for (const box of boxes) box.y += shift;
}

/**
 * Leaves room for labels before the columns that have any. It gives the right edge of the last.
 * @param {Box[]} boxes
 * @param {Route[]} routes
 */
function placeColumns(boxes, routes) {
  const labelled = new Set(routes.filter((route) => route.labelled).map((route) => route.boxes.at(-1)?.column));
  let right = 0;
  for (const [column, members] of [...Map.groupBy(boxes, (box) => box.column)].sort(([a], [b]) => a - b)) {
    const x = right ? right + (labelled.has(column) ? labelGap : plainGap) : margin;
    for (const box of members) Object.assign(box, { x, roomy: labelled.has(column) });
    right = x + nodeWidth;
  }
  return right;
}
