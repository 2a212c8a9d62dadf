// Pages through a queue's ready messages without consuming them. The list holds still until the user reloads it.

import { call, path } from "../api.js";
import { parseTable, tableLines } from "../json.js";
import { h, patch } from "../ui/dom.js";
import { field, input, textarea, valuesOf } from "../ui/form.js";
import { bytes, count, plural } from "../ui/format.js";
import { badge, button, card, empty, muted, notice } from "../ui/parts.js";
import { inspector, textOf } from "./inspector.js";
import { askToTransfer } from "./transfer.js";

/** @import {Message, MessageFilter, Scan} from "../types.js" */

const pageSize = 20;
const previewBytes = 512;
// The broker takes no more ids in one request.
const mostSelected = 1000;

export class MessageBrowser {
  #list = h("div");
  #inspector = h("aside", { "aria-label": "Message" });
  #actions = h("div", { class: "toolbar push" });
  /** @type {MessageFilter} */
  #filter = {};
  /** @type {(string | undefined)[]} The cursor of each page so far, and of the next if there is one. */
  #cursors = [undefined];
  #page = 0;
  /** @type {Message[]} */
  #messages = [];
  /** @type {Set<string>} */
  #selected = new Set();
  #opened = "";
  /** Counts searches, so that one that was overtaken stops. */
  #search = 0;
  /** @type {number | undefined} */
  #depth;

  /**
   * @param {string} vhost
   * @param {string} queue
   * @param {string} [origin] Begins with a search for the dead letters from this queue.
   */
  constructor(vhost, queue, origin) {
    if (origin) this.#filter = { headers: { "x-last-death-queue": origin } };
    this.vhost = vhost;
    this.queue = queue;
    const onsubmit = (/** @type {SubmitEvent} */ event) => {
      event.preventDefault();
      this.#applyFilter(valuesOf(form));
    };
    const form = h("form", { class: "toolbar fields", onsubmit },
      field("Contains", input("contains", { type: "search", placeholder: "Text in the body or headers" })),
      field("Routing key", input("pattern", { placeholder: "orders.*.eu" })),
      field("Headers", textarea("headers", { placeholder: "name=text or name:=3" }, tableLines(this.#filter.headers).join("\n"))),
      h("button", {}, "Search"), this.#actions);
    this.element = card("Messages", muted("Looking changes nothing: they keep their order, and are not marked as redelivered."),
      form, h("div", { class: "browser" }, this.#list, this.#inspector));
  }

  /**
   * Lists the queue when it is first seen, and again when its first messages arrive.
   * @param {number} ready
   */
  noteDepth(ready) {
    if (this.#depth === undefined || (this.#depth === 0 && ready > 0 && !this.#messages.length)) this.reload();
    this.#depth = ready;
  }

  reload() {
    this.#cursors = [undefined];
    this.#selected.clear();
    this.#load(0);
  }

  /** @param {Record<string, string>} values */
  #applyFilter({ contains, pattern, headers }) {
    try {
      this.#filter = { contains: contains || undefined, routing_key: pattern || undefined, headers: headers.trim() ? parseTable(headers) : undefined };
      this.reload();
    } catch (error) {
      this.#search++;
      this.#fail(error);
    }
  }

  get #filtered() {
    return Object.values(this.#filter).some(Boolean);
  }

  /** @param {unknown} error */
  #fail(error) {
    this.#open(undefined);
    patch(this.#actions);
    patch(this.#list, notice("bad", /** @type {Error} */ (error).message));
  }

  /**
   * Fills a page. A search through a long queue takes many calls, each of which may find nothing.
   * @param {number} page
   */
  async #load(page) {
    const search = ++this.#search;
    const messages = [];
    let cursor = this.#cursors[page];
    try {
      for (let scanned = 0; ;) {
        /** @type {Scan & {messages: Message[]}} */
        const found = await call("POST", path`warren/queues/${this.vhost}/${this.queue}/browse`,
          { ...this.#filter, cursor, limit: pageSize - messages.length, truncate: previewBytes });
        if (search !== this.#search || !this.element.isConnected) return;
        messages.push(...found.messages);
        cursor = found.next;
        if (!cursor || messages.length >= pageSize) break;
        scanned += found.scanned;
        patch(this.#list, empty(`Searched ${count(scanned)} of ${count(found.ready)}, and found ${count(messages.length)} so far…`));
      }
    } catch (error) {
      if (search === this.#search) this.#fail(error);
      return;
    }
    this.#cursors[page + 1] = cursor;
    this.#page = page;
    this.#messages = messages;
    this.#open(messages[0]);
  }

  /** @param {Message | undefined} message */
  #open(message) {
    this.#opened = message?.id ?? "";
    this.#inspector.replaceChildren(...(message ? [inspector(this.vhost, this.queue, message)] : []));
    this.#draw();
  }

  #draw() {
    const [page, messages] = [this.#page, this.#messages];
    const any = messages.length > 0 || page > 0;
    const scope = this.#selected.size ? `${count(this.#selected.size)} selected` : this.#filtered ? "all that match" : "all";
    patch(this.#actions, button("Reload", () => this.reload()), /** @type {const} */ (["Move", "Copy"]).map((verb) =>
      button(`${verb} ${scope}`, any && (() => this.#transfer(verb)))));
    patch(this.#list,
      messages.length ? this.#table() : empty(page ? "There are no more." : this.#filtered ? "No ready message matches." : "No message is ready."),
      any && h("div", { class: "pager" }, muted(`Page ${page + 1}`),
        button("Previous", page > 0 && (() => this.#load(page - 1))),
        button("Next", Boolean(this.#cursors[page + 1]) && (() => this.#load(page + 1)))));
  }

  #table() {
    const row = (/** @type {Message} */ message, /** @type {number} */ i) =>
      h("tr", { "aria-current": message.id === this.#opened && "true" },
        h("td", {}, this.#checkbox(`Select message ${this.#page * pageSize + i + 1}`, [message])),
        h("td", { title: message.routing_key }, message.routing_key),
        h("td", {}, h("button", { type: "button", onclick: () => this.#open(message) },
          message.redelivered && badge("redelivered", "warn"), (textOf(message) ?? "(binary)") || "(empty)")),
        h("td", { class: "numeric" }, bytes(message.payload_bytes)));
    return h("table", { class: "messages" },
      h("thead", {}, h("tr", {}, h("th", {}, this.#checkbox("Select this page", this.#messages)),
        h("th", {}, "Routing key"), h("th", {}, "Body"), h("th", { class: "numeric" }, "Size"))),
      h("tbody", {}, this.#messages.map(row)));
  }

  /**
   * @param {string} label
   * @param {Message[]} messages
   */
  #checkbox(label, messages) {
    const checked = messages.every(({ id }) => this.#selected.has(id));
    const onchange = () => {
      for (const { id } of messages) {
        if (checked) this.#selected.delete(id);
        else if (this.#selected.size < mostSelected) this.#selected.add(id);
      }
      this.#draw();
    };
    return h("input", { type: "checkbox", "aria-label": label, checked, onchange });
  }

  /** @param {"Move" | "Copy"} verb */
  #transfer(verb) {
    const ids = [...this.#selected];
    askToTransfer({
      verb,
      vhost: this.vhost,
      queue: this.queue,
      selection: ids.length ? { ids } : this.#filter,
      what: ids.length ? plural(ids.length, "selected message") : this.#filtered ? "every message that matches" : "every ready message",
      deadLetters: this.#messages.some((message) => message.origin),
      done: () => this.reload(),
    });
  }
}
