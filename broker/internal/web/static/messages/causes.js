// A queue's dead letters, parked messages or delayed messages, grouped by why they are there.

import { h, patch } from "../ui/dom.js";
import { count, plural, visible } from "../ui/format.js";
import { badge, button, link, muted, notice } from "../ui/parts.js";
import { numbers, plainTable } from "../ui/table.js";
import { describeParking } from "./parked.js";
import { countMessages } from "./selection.js";
import { askToTransfer } from "./transfer.js";

/** @import {Cause, Table} from "../types.js" */

// Grouping reads every message, so a longer queue is grouped only when the user asks.
const mostGroupedUnasked = 20_000;
const mostListed = 20;

/** @type {Record<string, string>} */
const deaths = { rejected: "Rejected in ", expired: "Expired in ", maxlen: "Over the length limit of ", delivery_limit: "Delivered too often by " };

export class Causes {
  element = h("div", { role: "group", "aria-label": "Causes" });
  /** Counts groupings, so that one that was overtaken stops. */
  #round = 0;
  #vhost; #queue; #browser;

  /**
   * @param {string} vhost
   * @param {string} queue
   * @param {{search: (headers: Table) => void, changed: () => void}} browser
   */
  constructor(vhost, queue, browser) {
    this.#vhost = vhost;
    this.#queue = queue;
    this.#browser = browser;
  }

  hide() {
    this.#round++;
    patch(this.element);
  }

  /**
   * @param {boolean} delayed
   * @param {number} depth
   */
  show(delayed, depth) {
    if (depth <= mostGroupedUnasked) return this.#group(delayed);
    this.#round++;
    return patch(this.element, button(`Group ${plural(depth, "message")} by cause`, () => this.#group(delayed)));
  }

  /** @param {boolean} delayed */
  async #group(delayed) {
    const round = ++this.#round;
    const current = () => round === this.#round && this.element.isConnected;
    try {
      const { matched, causes } = await countMessages(this.#vhost, this.#queue, { delayed }, (scanned, depth) => {
        if (current()) patch(this.element, muted(`Grouped ${count(scanned)} of ${count(depth)} by cause…`));
        return current();
      });
      const listed = causes.filter((cause) => delayed || cause.origin).slice(0, mostListed);
      const others = listed.reduce((left, cause) => left - cause.messages, matched);
      if (!current()) return;
      patch(this.element, listed.length > 0 && [plainTable([
        { title: "Cause", cell: (cause) => (delayed ? (cause.retrying ? "Waiting for a retry" : "Delayed by its publisher") : describeDeath(cause)) },
        numbers("Messages", (cause) => cause.messages),
        { title: "", cell: (cause) => (delayed ? this.#release(cause) : this.#sendBack(cause)) },
      ], listed, (cause) => [cause.origin, cause.reason, cause.parked, cause.retrying]), others > 0 && muted(`and ${plural(others, "other message")}`)]);
    } catch (error) {
      if (current()) patch(this.element, notice("warn", "The messages could not be grouped. ", /** @type {Error} */ (error).message));
    }
  }

  /** @param {Cause} cause */
  #release({ retrying = false }) {
    return button("Release", () =>
      askToTransfer({ verb: "Release", vhost: this.#vhost, queue: this.#queue, selection: { delayed: true, retrying }, done: this.#browser.changed }));
  }

  /** @param {Cause} cause */
  #sendBack({ origin = "", reason, parked }) {
    const headers = { "x-last-death-queue": origin, ...(reason && { "x-last-death-reason": reason }), ...(parked && { "x-parked-reason": parked }) };
    return [
      button("Show", () => this.#browser.search(headers), "quiet"),
      button(`Move back to ${visible(origin)}`, () =>
        askToTransfer({ verb: "Move", vhost: this.#vhost, queue: this.#queue, selection: { headers }, deadLetters: true, done: this.#browser.changed })),
    ];
  }
}

/** @param {Cause} cause */
const describeDeath = ({ origin = "", reason = "", parked }) => [
  Object.hasOwn(deaths, reason) ? deaths[reason] : "Dead-lettered from ", link("queue", origin),
  parked ? describeParking(parked) : !Object.hasOwn(deaths, reason) && reason && badge(reason),
];
