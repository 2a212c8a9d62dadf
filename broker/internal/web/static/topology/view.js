import { call, get, listQueues, path } from "../api.js";
import { parseTable, tableLines } from "../json.js";
import { askToPublish } from "../messages/publish.js";
import { address, remember } from "../place.js";
import { h, patch } from "../ui/dom.js";
import { field, input, textarea } from "../ui/form.js";
import { count, exchangeName } from "../ui/format.js";
import { button, empty, heading, muted, notice } from "../ui/parts.js";
import { listBindings } from "../views/bindings.js";
import { listImports } from "../views/imports.js";
import { drawGraph } from "./drawing.js";
import { buildGraph, idOf } from "./graph.js";
import { narrow } from "./narrowing.js";
import { keyCard, nodeCard, routeCard } from "./panel.js";

/** @import {Explanation, View} from "../types.js" */
/** @import {GraphNode, Topology} from "./graph.js" */
/** @import {Context} from "../shell.js" */

// The value of the choice "no exchange". Those of exchanges are their ids, since one's name is empty.
const none = "";
const typingPause = 80;

/**
 * @param {Context} context
 * @returns {View}
 */
export const topologyView = (context) => new TopologyView(context);

class TopologyView {
  title = "Topology";
  #canvas = h("div", { class: "canvas" });
  #status = h("div", { class: "toolbar" });
  #panel = h("aside", { class: "stack" });
  #actions = h("div", { class: "toolbar" });
  /** @type {Topology | undefined} */
  #topology;
  /** @type {Explanation | undefined} */
  #explanation;
  #problem = "";
  /** Counts questions to the broker, so that a late answer to an old one is dropped. */
  #question = 0;
  #timer = 0;
  #hasNewGoal = true;
  #vhost; #focus; #exchange; #exchanges; #key; #headers; #messageID; #search;

  /** @param {Context} context */
  constructor({ vhost, parameters }) {
    this.#vhost = vhost;
    this.#focus = parameters.search ? undefined : parameters.focus;
    this.#exchange = parameters.exchange;
    const oninput = () => this.#changed();
    const onsearch = () => ((this.#focus = undefined), this.#changed());
    this.#exchanges = h("select", { name: "exchange", onchange: (event) => this.#pick(event.target.value) });
    this.#key = input("key", { value: parameters.key, placeholder: "order.created.eu", oninput });
    this.#headers = textarea("headers", { placeholder: "name=text or name:=3", oninput }, parameters.headers);
    this.#messageID = input("id", { value: parameters.id, placeholder: "To check for a duplicate", oninput });
    this.#search = input("search", { type: "search", value: parameters.search, placeholder: "Find an exchange or queue", "aria-label": "Find", oninput: onsearch });
    this.element = h("div", { class: "stack" },
      heading("Topology", this.#status, this.#search),
      h("div", { class: "card toolbar fields probe" },
        field("Exchange", this.#exchanges), field("Routing key", this.#key), field("Headers", this.#headers),
        field("Message id", this.#messageID), this.#actions),
      h("div", { class: "topology" }, this.#canvas, this.#panel));
  }

  async refresh() {
    const vhost = this.#vhost;
    const [exchanges, queues, bindings, imports, routes, shovels] = await Promise.all([
      get(path`exchanges/${vhost}`), listQueues(vhost), listBindings(vhost), listImports(vhost), get(path`warren/routes/${vhost}`), get(path`shovels/${vhost}`),
    ]);
    this.#topology = { vhost, exchanges, queues, bindings, imports, routes, shovels };
    await this.#explain();
  }

  #scrollToGoal() {
    const goal = [".node.sought", ".queue.lit", ".node.lit"].map((selector) => this.#canvas.querySelector(selector)).find(Boolean);
    goal?.scrollIntoView({ block: "nearest", inline: "nearest" });
  }

  /** @param {string} id */
  #pick(id) {
    this.#exchange = id === none ? undefined : id.slice(idOf("exchange", "").length);
    this.#changed();
  }

  #changed() {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(async () => {
      if (!this.element.isConnected) return;
      remember({
        exchange: this.#exchange, focus: this.#focus, id: this.#messageID.value || undefined,
        key: this.#key.value || undefined, headers: this.#headers.value || undefined, search: this.#search.value || undefined,
      });
      this.#hasNewGoal = true;
      await this.#explain();
    }, typingPause);
  }

  async #explain() {
    const question = ++this.#question;
    let explanation;
    let problem = "";
    try {
      if (this.#exchange !== undefined) {
        explanation = await call("POST", path`warren/exchanges/${this.#vhost}/${this.#exchange}/explain`,
          { routing_key: this.#key.value, properties: { headers: parseTable(this.#headers.value), message_id: this.#messageID.value || undefined } });
      } else if (this.#key.value || this.#headers.value) {
        problem = "Pick the exchange that the message is published to.";
      }
    } catch (error) {
      problem = /** @type {Error} */ (error).message;
    }
    if (question !== this.#question) return;
    [this.#explanation, this.#problem] = [explanation, problem];
    this.#draw();
  }

  /** @param {GraphNode} node */
  #choose(node) {
    if (node.foldOf) {
      const name = node.foldOf.slice(idOf("exchange", "").length);
      // An exchange that is in focus and still folded has more queues than a graph can show.
      if (node.foldOf === this.#focus) return location.assign(name ? address("exchange", { name }) : address("queues"));
    }
    this.#focusOn(node.foldOf ?? (node.id === this.#focus ? undefined : node.id));
  }

  /** @param {string | undefined} id */
  #focusOn(id) {
    this.#focus = id;
    this.#search.value = "";
    this.#changed();
  }

  #draw() {
    if (!this.#topology) return;
    const [explanation, focus, search] = [this.#explanation, this.#focus, this.#search.value.trim() && this.#search.value];
    const graph = buildGraph(this.#topology, explanation);
    const shown = narrow(graph, { search, focus, explanation });
    const focused = graph.nodes.find((node) => node.id === focus);
    this.#drawControls(this.#topology, shown.hidden);
    patch(this.#canvas, shown.nodes.length
      ? drawGraph(shown, this.#canvas.clientWidth, focus, (node) => this.#choose(node))
      : empty(search || focus ? "No exchange or queue has such a name." : "Nothing is declared in this vhost yet."));
    if (this.#hasNewGoal) this.#scrollToGoal();
    this.#hasNewGoal = false;
    patch(this.#panel,
      h("div", { class: "stack", "aria-live": "polite" }, this.#problem && notice("warn", this.#problem), explanation && routeCard(this.#vhost, explanation)),
      focused && nodeCard(focused), !explanation && !focused && keyCard());
  }

  /**
   * @param {Topology} topology
   * @param {number} hidden
   */
  #drawControls({ exchanges }, hidden) {
    const exchange = this.#exchange;
    patch(this.#exchanges,
      h("option", { value: none, selected: exchange === undefined }, "Pick one to try a route"),
      exchanges.map(({ name }) => h("option", { value: idOf("exchange", name), selected: name === exchange }, exchangeName(name))));
    const clear = () => {
      this.#key.value = this.#headers.value = this.#messageID.value = "";
      this.#pick(none);
    };
    const message = () => ({
      key: this.#key.value, headers: this.#headers.value, properties: this.#messageID.value && tableLines({ message_id: this.#messageID.value }).join(""),
    });
    patch(this.#actions,
      button("Publish this", exchange !== undefined && (() => askToPublish(this.#vhost, exchange, message()))),
      button("Clear", exchange !== undefined && clear));
    patch(this.#status,
      hidden > 0 && muted(`${count(hidden)} not shown`),
      (this.#focus || this.#search.value) && button("Show all", () => this.#focusOn(undefined)));
  }
}
