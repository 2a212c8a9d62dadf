// Pages through a queue's ready or delayed messages without consuming them. The list holds still until the user reloads it.

import { call, leavesDoubt, path } from "../api.js";
import { here, remember } from "../place.js";
import { h, patch } from "../ui/dom.js";
import { bytes, clockTime, count, dateTime, plural, visible } from "../ui/format.js";
import { badge, button, card, empty, muted, notice, segment } from "../ui/parts.js";
import { Causes } from "./causes.js";
import { attemptsOf, inspector, textOf } from "./inspector.js";
import { askToPurge } from "./purge.js";
import { SearchForm } from "./search.js";
import { askToTransfer } from "./transfer.js";

/** @import {Message, MessageFilter, Queue, Scan} from "../types.js" */

const pageSize = 20;
const previewBytes = 512;
// The broker takes no more ids in one request.
const mostSelected = 1000;

export class MessageBrowser {
  #list = h("div");
  #inspector = h("aside", { "aria-label": "Message" });
  #actions = h("div", { class: "toolbar push" });
  #states = h("div", { class: "segments corner", role: "group", "aria-label": "Show the messages that are" });
  #form = new SearchForm(this.#actions, { typed: () => this.#drawActions(), submitted: () => this.#search() });
  /** @type {"ready" | "delayed"} */
  #state = here().parameters.show === "delayed" ? "delayed" : "ready";
  /** @type {MessageFilter} What the list was searched for. */
  #filter = {};
  /** @type {(string | undefined)[]} The cursor of each page so far, and of the next if there is one. */
  #cursors = [undefined];
  #page = 0;
  /** @type {Message[]} */
  #messages = [];
  #listedAt = 0;
  /** Says that the list is missing because the broker did not answer. */
  #unanswered = false;
  /** @type {Set<string>} */
  #selected = new Set();
  #opened = "";
  /** Counts loads, so that one that was overtaken stops. */
  #round = 0;
  /** @type {{ready: number, delayed: number} | undefined} */
  #depth;
  #isStream = false;
  #hasDeadLetters = false;
  #causes;

  /**
   * @param {string} vhost
   * @param {string} queue
   */
  constructor(vhost, queue) {
    this.vhost = vhost;
    this.queue = queue;
    this.#causes = new Causes(vhost, queue, { search: (headers) => (this.#form.typeOnly(headers), this.#search()), changed: () => this.reload() });
    this.element = card("Messages", this.#states, muted("Looking changes nothing: they keep their order, and are not marked as redelivered."),
      this.#causes.element, this.#form.element, h("div", { class: "browser" }, this.#list, this.#inspector));
  }

  /**
   * Lists the queue when it is first seen, when its first messages arrive, and when the broker is back.
   * @param {Queue} queue
   */
  noteDepth({ messages_ready: ready, messages_delayed: delayed, stream }) {
    this.#isStream = Boolean(stream);
    const before = this.#depth?.[this.#state];
    this.#depth = { ready, delayed };
    this.#drawStates();
    if (before === undefined) this.#search();
    else if (this.#unanswered || (before === 0 && this.#depth[this.#state] > 0 && !this.#messages.length)) this.reload();
  }

  #drawStates() {
    this.#form.showRange(this.#hasOffsets);
    patch(this.#states, /** @type {const} */ ([["ready", "Ready"], ["delayed", "Delayed"]]).map(([state, label]) =>
      segment(`${label} ${count(this.#depth?.[state] ?? 0)}`, state === this.#state, () => this.#show(state))));
  }

  /** @param {"ready" | "delayed"} state */
  #show(state) {
    this.#state = state;
    remember({ show: this.#delayed ? state : undefined });
    this.#drawStates();
    this.#causes.hide();
    this.#search();
  }

  get #delayed() {
    return this.#state === "delayed";
  }

  get #hasOffsets() {
    return this.#isStream && !this.#delayed;
  }

  /** Lists from the first page again. The ticks stay. */
  reload() {
    this.#cursors = [undefined];
    this.#load(0);
  }

  /** Lists what the form asks for, and reports whether that could be read. */
  #search() {
    // Until the new list is there, the old one must not be acted on.
    this.#selected.clear();
    this.#clear(empty("Searching…"));
    try {
      this.#filter = this.#form.take();
    } catch (error) {
      this.#round++;
      this.#fail(error);
      return false;
    }
    this.reload();
    return true;
  }

  /** @param {HTMLElement} instead */
  #clear(instead) {
    [this.#messages, this.#page] = [[], 0];
    this.#inspector.replaceChildren();
    patch(this.#list, instead);
    this.#drawActions();
  }

  /** @param {unknown} error */
  #fail(error) {
    this.#unanswered = leavesDoubt(error);
    this.#clear(notice("bad", /** @type {Error} */ (error).message));
  }

  /**
   * Fills a page. A search through a long queue takes many calls, each of which may find nothing.
   * @param {number} page
   */
  async #load(page) {
    const round = ++this.#round;
    const messages = [];
    let cursor = this.#cursors[page];
    this.#unanswered = false;
    try {
      for (let scanned = 0; ;) {
        /** @type {Scan & {messages: Message[]}} */
        const found = await call("POST", path`warren/queues/${this.vhost}/${this.queue}/browse`,
          { ...this.#filter, delayed: this.#delayed, cursor, limit: pageSize - messages.length, truncate: previewBytes });
        if (round !== this.#round || !this.element.isConnected) return;
        messages.push(...found.messages);
        cursor = found.next;
        this.#depth = { ready: found.ready, delayed: found.delayed ?? 0 };
        if (!cursor || messages.length >= pageSize) break;
        scanned += found.scanned;
        patch(this.#list, empty(`Searched ${count(scanned)} of ${count(this.#depth[this.#state])}, and found ${count(messages.length)} so far…`));
      }
    } catch (error) {
      if (round === this.#round) this.#fail(error);
      return;
    }
    const isReload = this.#cursors.length === 1;
    this.#cursors[page + 1] = cursor;
    [this.#page, this.#listedAt] = [page, Date.now()];
    this.#messages = messages.sort((a, b) => (a.due_at ?? 0) - (b.due_at ?? 0));
    this.#hasDeadLetters ||= !this.#isStream && messages.some((message) => message.origin);
    if (isReload && (this.#delayed || this.#hasDeadLetters)) this.#causes.show(this.#delayed, this.#depth[this.#state]);
    this.#drawStates();
    this.#open(messages[0]);
  }

  /** @param {Message | undefined} message */
  #open(message) {
    this.#opened = message?.id ?? "";
    this.#inspector.replaceChildren(...(message ? [inspector(this.vhost, this.queue, message)] : []));
    this.#draw();
  }

  #drawActions() {
    const scope = this.#selected.size ? `${count(this.#selected.size)} selected` : this.#form.isBlank ? "all" : "all that match";
    const any = this.#selected.size > 0 || Boolean(this.#depth?.[this.#state]);
    const verbs = /** @type {const} */ (["Release", "Move", "Copy"]).filter((verb) => (verb === "Release" ? this.#delayed : verb === "Copy" || !this.#hasOffsets));
    patch(this.#actions, button("Reload", () => this.#search()),
      verbs.map((verb) => button(`${verb} ${scope}`, any && (() => this.#transfer(verb)))),
      this.#delayed && button("Purge delayed", Boolean(this.#depth?.delayed) && (() => askToPurge(this.vhost, this.queue, true, () => this.#search())), "danger"));
  }

  #draw() {
    const [page, messages] = [this.#page, this.#messages];
    const filtered = Object.values(this.#filter).some(Boolean);
    this.#drawActions();
    patch(this.#list,
      messages.length ? this.#table() : empty(page ? "There are no more." : filtered ? `No ${this.#state} message matches.` : `No message is ${this.#state}.`),
      h("div", { class: "pager" }, muted(`Listed at ${clockTime(this.#listedAt)}`), (messages.length > 0 || page > 0) && [
        muted(`· Page ${page + 1}`),
        button("Previous", page > 0 && (() => this.#load(page - 1))),
        button("Next", Boolean(this.#cursors[page + 1]) && (() => this.#load(page + 1))),
      ]));
  }

  #table() {
    const shownAt = (/** @type {Message} */ message) => message.due_at ?? message.arrived_at ?? 0;
    const row = (/** @type {Message} */ message, /** @type {number} */ i) =>
      h("tr", { "data-key": message.id, "aria-current": message.id === this.#opened && "true" },
        h("td", {}, this.#checkbox(`Select message ${this.#page * pageSize + i + 1}`, [message])),
        this.#hasOffsets && h("td", { class: "numeric" }, message.id),
        h("td", { title: message.routing_key }, visible(message.routing_key)),
        h("td", {}, h("button", { type: "button", onclick: () => this.#open(message) },
          attemptsOf(message) > 0 ? badge(plural(attemptsOf(message), "attempt"), "warn") : message.redelivered && badge("redelivered", "warn"),
          (textOf(message) ?? "(binary)") || "(empty)")),
        h("td", { class: "numeric" }, shownAt(message) ? dateTime(shownAt(message)) : bytes(message.payload_bytes)));
    return h("div", { class: "scroller" }, h("table", { class: `messages ${this.#hasOffsets ? "stream" : this.#state}` },
      h("thead", {}, h("tr", {}, h("th", {}, this.#checkbox("Select this page", this.#messages)),
        this.#hasOffsets && h("th", { class: "numeric" }, "Offset"),
        h("th", {}, "Routing key"), h("th", {}, "Body"), h("th", { class: "numeric" }, this.#delayed ? "Due" : this.#isStream ? "Arrived" : "Size"))),
      h("tbody", {}, this.#messages.map(row))));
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

  /** @param {import("./transfer.js").Order["verb"]} verb */
  #transfer(verb) {
    const ids = [...this.#selected].sort();
    // What is typed counts, whether or not it has been searched for.
    if (!ids.length && !this.#search()) return;
    askToTransfer({
      verb,
      vhost: this.vhost,
      queue: this.queue,
      selection: { ...(ids.length ? { ids } : this.#filter), delayed: this.#delayed },
      deadLetters: this.#hasDeadLetters,
      done: (complete) => {
        if (complete) this.#selected.clear();
        this.reload();
      },
    });
  }
}
