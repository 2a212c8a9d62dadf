// Pages through a queue's ready or delayed messages without consuming them. The list holds still until the user reloads it.

import { call, path } from "../api.js";
import { parseTable, tableLines } from "../json.js";
import { remember } from "../place.js";
import { h, patch } from "../ui/dom.js";
import { field, input, textarea, valuesOf } from "../ui/form.js";
import { bytes, count, dateTime, plural } from "../ui/format.js";
import { badge, button, card, empty, muted, notice, segment } from "../ui/parts.js";
import { askToPurgeDelayed, askToRelease } from "./delayed.js";
import { attemptsOf, inspector, textOf } from "./inspector.js";
import { askToTransfer } from "./transfer.js";

/** @import {Message, MessageFilter, Queue, Scan} from "../types.js" */
/** @import {Transfer} from "./transfer.js" */

const pageSize = 20;
const previewBytes = 512;
// The broker takes no more ids in one request.
const mostSelected = 1000;

export class MessageBrowser {
  #list = h("div");
  #inspector = h("aside", { "aria-label": "Message" });
  #actions = h("div", { class: "toolbar push" });
  #states = h("div", { class: "segments corner", role: "group", "aria-label": "Show the messages that are" });
  /** @type {"ready" | "delayed"} */
  #state;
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
  /** @type {{ready: number, delayed: number} | undefined} */
  #depth;
  #isStream = false;
  /** @type {{from?: string, until?: string}} The part of a stream that was last searched. */
  #places = {};
  #range = h("fieldset", { disabled: true },
    field("From", input("from", { placeholder: "Offset, time or 15m" })), field("Until", input("until", { placeholder: "2030-01-31T12:00:00Z" })));

  /**
   * @param {string} vhost
   * @param {string} queue
   * @param {{from?: string, show?: string}} start Begins with a search for the dead letters from a queue, or shows the delayed messages.
   */
  constructor(vhost, queue, { from, show }) {
    if (from) this.#filter = { headers: { "x-last-death-queue": from } };
    this.#state = show === "delayed" ? show : "ready";
    this.vhost = vhost;
    this.queue = queue;
    const onsubmit = (/** @type {SubmitEvent} */ event) => {
      event.preventDefault();
      this.#applyFilter(valuesOf(form));
    };
    const form = h("form", { class: "toolbar fields", onsubmit },
      this.#range,
      field("Contains", input("contains", { type: "search", placeholder: "Text in the body or headers" })),
      field("Routing key", input("pattern", { placeholder: "orders.*.eu" })),
      field("Headers", textarea("headers", { placeholder: "name=text or name:=3" }, tableLines(this.#filter.headers).join("\n"))),
      h("button", {}, "Search"), this.#actions);
    this.element = card("Messages", this.#states, muted("Looking changes nothing: they keep their order, and are not marked as redelivered."),
      form, h("div", { class: "browser" }, this.#list, this.#inspector));
  }

  /**
   * Lists the queue when it is first seen, and again when its first messages arrive.
   * @param {Queue} queue
   */
  noteDepth({ messages_ready: ready, messages_delayed: delayed, stream }) {
    this.#isStream = Boolean(stream);
    const before = this.#depth?.[this.#state];
    this.#depth = { ready, delayed };
    if (before === undefined || (before === 0 && this.#depth[this.#state] > 0 && !this.#messages.length)) this.reload();
    this.#drawStates();
  }

  #drawStates() {
    this.#range.disabled = !this.#hasOffsets;
    patch(this.#states, /** @type {const} */ ([["ready", "Ready"], ["delayed", "Delayed"]]).map(([state, label]) =>
      segment(`${label} ${count(this.#depth?.[state] ?? 0)}`, state === this.#state, () => this.#show(state))));
  }

  /** @param {"ready" | "delayed"} state */
  #show(state) {
    this.#state = state;
    this.#filter = { ...this.#filter, ...(this.#hasOffsets ? this.#places : { from: undefined, until: undefined }) };
    remember({ show: this.#delayed ? state : undefined });
    // Until the new list is there, the old one must not be acted on.
    this.#messages = [];
    this.#page = 0;
    this.reload();
    this.#open(undefined);
    patch(this.#list);
    this.#drawStates();
  }

  get #delayed() {
    return this.#state === "delayed";
  }

  get #hasOffsets() {
    return this.#isStream && !this.#delayed;
  }

  reload() {
    this.#cursors = [undefined];
    this.#selected.clear();
    this.#load(0);
  }

  /** @param {Record<string, string>} values */
  #applyFilter({ contains, pattern, headers, from, until }) {
    try {
      if (this.#hasOffsets) this.#places = { from: from.trim() || undefined, until: until.trim() || undefined };
      this.#filter = { ...(this.#hasOffsets && this.#places), contains: contains || undefined, routing_key: pattern || undefined, headers: headers.trim() ? parseTable(headers) : undefined };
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
          { ...this.#filter, delayed: this.#delayed, cursor, limit: pageSize - messages.length, truncate: previewBytes });
        if (search !== this.#search || !this.element.isConnected) return;
        messages.push(...found.messages);
        cursor = found.next;
        this.#depth = { ready: found.ready, delayed: found.delayed ?? 0 };
        if (!cursor || messages.length >= pageSize) break;
        scanned += found.scanned;
        patch(this.#list, empty(`Searched ${count(scanned)} of ${count(this.#depth[this.#state])}, and found ${count(messages.length)} so far…`));
      }
    } catch (error) {
      if (search === this.#search) this.#fail(error);
      return;
    }
    this.#cursors[page + 1] = cursor;
    this.#page = page;
    this.#messages = messages.sort((a, b) => (a.due_at ?? 0) - (b.due_at ?? 0));
    this.#drawStates();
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
    const purge = () => askToPurgeDelayed(this.vhost, this.queue, this.#depth?.delayed ?? 0, () => this.reload());
    patch(this.#actions, button("Reload", () => this.reload()),
      this.#delayed && button(`Release ${scope}`, any && (() => askToRelease(this.#transfer("Release"), this.#howMany()))),
      /** @type {const} */ (["Move", "Copy"]).map((verb) => (verb === "Copy" || !this.#hasOffsets) && button(`${verb} ${scope}`, any && (() => askToTransfer(this.#transfer(verb))))),
      this.#delayed && button("Purge delayed", Boolean(this.#depth?.delayed) && purge, "danger"));
    patch(this.#list,
      messages.length ? this.#table() : empty(page ? "There are no more." : this.#filtered ? `No ${this.#state} message matches.` : `No message is ${this.#state}.`),
      any && h("div", { class: "pager" }, muted(`Page ${page + 1}`),
        button("Previous", page > 0 && (() => this.#load(page - 1))),
        button("Next", Boolean(this.#cursors[page + 1]) && (() => this.#load(page + 1)))));
  }

  #table() {
    const shownAt = (/** @type {Message} */ message) => message.due_at ?? message.arrived_at ?? 0;
    const row = (/** @type {Message} */ message, /** @type {number} */ i) =>
      h("tr", { "aria-current": message.id === this.#opened && "true" },
        h("td", {}, this.#checkbox(`Select message ${this.#page * pageSize + i + 1}`, [message])),
        this.#hasOffsets && h("td", { class: "numeric" }, message.id),
        h("td", { title: message.routing_key }, message.routing_key),
        h("td", {}, h("button", { type: "button", onclick: () => this.#open(message) },
          attemptsOf(message) > 0 ? badge(plural(attemptsOf(message), "attempt"), "warn") : message.redelivered && badge("redelivered", "warn"),
          (textOf(message) ?? "(binary)") || "(empty)")),
        h("td", { class: "numeric" }, shownAt(message) ? dateTime(shownAt(message)) : bytes(message.payload_bytes)));
    return h("table", { class: `messages ${this.#hasOffsets ? "stream" : this.#state}` },
      h("thead", {}, h("tr", {}, h("th", {}, this.#checkbox("Select this page", this.#messages)),
        this.#hasOffsets && h("th", { class: "numeric" }, "Offset"),
        h("th", {}, "Routing key"), h("th", {}, "Body"), h("th", { class: "numeric" }, this.#delayed ? "Due" : this.#isStream ? "Arrived" : "Size"))),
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

  /** How many delayed messages an action takes. A search has counted its matches only as far as it was paged through. */
  #howMany() {
    if (this.#selected.size) return plural(this.#selected.size, "selected message");
    const all = plural(this.#depth?.delayed ?? 0, "delayed message");
    if (!this.#filtered) return `all delayed messages (${count(this.#depth?.delayed ?? 0)} at the moment)`;
    const listed = count(this.#page * pageSize + this.#messages.length);
    return `those that match the search (${this.#cursors[this.#page + 1] ? "at least " : ""}${listed} of ${all})`;
  }

  /**
   * @param {Transfer["verb"]} verb
   * @returns {Transfer}
   */
  #transfer(verb) {
    const ids = [...this.#selected];
    const kind = this.#delayed ? "delayed message" : "message";
    return {
      verb,
      vhost: this.vhost,
      queue: this.queue,
      selection: { ...(ids.length ? { ids } : this.#filter), delayed: this.#delayed },
      what: ids.length ? plural(ids.length, "selected message") : this.#filtered ? `every ${kind} that matches` : `every ${this.#state} message`,
      deadLetters: this.#messages.some((message) => message.origin),
      done: () => this.reload(),
    };
  }
}
