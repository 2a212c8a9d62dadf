// Draws a graph: edges in SVG and, over them, nodes as buttons, so that the keyboard reaches each.

import { h, svg } from "../ui/dom.js";
import { compact, exchangeName, perSecond, rateOf, visible } from "../ui/format.js";
import { layOut, nodeWidth } from "./layout.js";

/** @import {Graph, GraphNode} from "./graph.js" */
/** @import {Box, Route} from "./layout.js" */

// Where there are labels, edges run level for this long before their nodes.
const labelRun = 108;
// A wide graph shrinks to fit while its text can still be read, and then scrolls.
const leastZoom = 0.8;

/**
 * @param {Graph} graph
 * @param {number} room The width to fit.
 * @param {string | undefined} focus
 * @param {(node: GraphNode) => void} choose
 */
export function drawGraph(graph, room, focus, choose) {
  const { boxes, routes, width, height } = layOut(graph);
  const litLast = routes.toSorted((a, b) => Number(a.edge.lit ?? 0) - Number(b.edge.lit ?? 0));
  const zoom = Math.max(leastZoom, Math.min(1, (room - 1) / width));
  const traced = graph.nodes.some((node) => node.lit);
  return h("div", { class: `graph ${traced ? "traced" : ""}`, style: `width:${width}px;height:${height}px;zoom:${zoom}` },
    svg("svg", { width, height, "aria-hidden": "true" }, litLast.map(drawEdge)),
    h("div", {}, routes.filter((route) => route.labelled && route.edge.labels.length).map(drawLabel)),
    h("div", {}, boxes.map((box) => drawNode(box, focus, choose))));
}

/** @param {Route} route */
function drawEdge({ edge, boxes, backward, port }) {
  const start = { x: boxes[0].x + nodeWidth, y: boxes[0].y + (backward ? 14 : 0) };
  let { x, y } = start;
  let line = `M${x} ${y}`;
  for (const box of boxes.slice(1)) {
    const level = box.y + (box.node ? port : 0);
    const bend = box.x - (box.roomy ? labelRun : 10);
    const end = box.node ? box.x : box.x + nodeWidth;
    line += `C${(x + bend) / 2} ${y} ${(x + bend) / 2} ${level} ${bend} ${level}H${end}`;
    [x, y] = [end, level];
  }
  return svg("g", { class: `edge ${edge.kind} ${edge.lit ? "lit" : ""}` },
    svg("path", { d: line }),
    svg("path", { class: "arrow", d: backward ? `M${start.x} ${start.y}l7 -4v8z` : `M${x} ${y}l-7 -4v8z` }));
}

/** @param {Route} route */
function drawLabel({ edge, boxes, port }) {
  const { x, y } = boxes[boxes.length - 1];
  const [first, ...others] = edge.labels;
  return h("span", { class: `label ${edge.lit ? "lit" : ""}`, style: `left:${x}px;top:${y + port}px`, title: edge.labels.slice(0, 20).join("\n") },
    h("span", {}, visible(first)), others.length > 0 && `+${others.length}`);
}

/**
 * A node has room for one number.
 * @param {import("../types.js").Queue} queue
 */
const depthOf = ({ messages_ready: ready, messages_delayed: delayed }) => (delayed && !ready ? `${compact(delayed)} delayed` : `${compact(ready)} ready`);

/**
 * @param {Box} box
 * @param {string | undefined} focus
 * @param {(node: GraphNode) => void} choose
 */
function drawNode(box, focus, choose) {
  const node = /** @type {GraphNode} */ (box.node);
  const { queue, exchange, foreign } = node;
  const kind = queue ? "queue" : exchange ? "exchange" : foreign ? `${foreign.kind} foreign` : "fold";
  const manager = (queue ?? exchange)?.managed_by;
  const rate = queue ? rateOf(queue, "publish") : exchange ? rateOf(exchange, "publish_in") : 0;
  const stuck = queue && queue.messages_ready > 0 && !queue.consumers && !queue.stream;
  const detail = queue ? node.outcome ?? depthOf(queue) : exchange ? exchange.type
    : foreign ? (foreign.named ? `${foreign.shovel ? "at" : "in"} ${visible(foreign.vhost)}` : "another vhost") : "Show them";
  return h("button", {
    type: "button",
    class: `node ${kind} ${node.lit ? "lit" : ""} ${node.sought ? "sought" : ""}`,
    style: `left:${box.x}px;top:${box.y - box.height / 2}px;width:${nodeWidth}px;height:${box.height}px`,
    title: [node.name, stuck && "No consumers", manager && `Managed by ${manager}`].filter(Boolean).join("\n"),
    "data-key": node.id,
    "aria-pressed": String(node.id === focus),
    onclick: () => choose(node),
  },
  h("strong", {}, h("span", {}, exchangeName(node.name)), manager && h("i", { class: "mark", role: "img", "aria-label": "managed" })),
  h("small", {}, h("span", { class: stuck && "stuck" }, detail), rate > 0 && h("span", {}, perSecond(rate))));
}
