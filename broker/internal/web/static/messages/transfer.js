// Moves, copies and releases. Each says what it takes before it begins, and sends no message twice however often it is tried.

import { Refusal, call, leavesDoubt, listNames, path } from "../api.js";
import { Final, ask } from "../ui/dialog.js";
import { h, patch } from "../ui/dom.js";
import { checkbox, field, fieldsFor, input, nameField, select } from "../ui/form.js";
import { count, plural, visible } from "../ui/format.js";
import { muted, notice } from "../ui/parts.js";
import { conditionsOf, countAll, countMessages } from "./selection.js";

/** @import {MessageFilter, Scan} from "../types.js" */
/** @typedef {Scan & {sent: number, unroutable: number, refused: number, reason?: string, paused?: boolean}} Totals */
/** @typedef {{transfer: string, limit: number, to?: object}} Attempt */

const pastTense = { Move: "Moved", Copy: "Copied", Release: "Released" };

/**
 * @typedef {object} Order
 * @property {keyof typeof pastTense} verb
 * @property {string} vhost
 * @property {string} queue
 * @property {MessageFilter} selection
 * @property {boolean} [deadLetters] Some of the messages are known to be dead letters.
 * @property {(complete: boolean) => void} done Called once anything may have been sent. It is complete if none is left to send.
 */

/** @param {Order} order */
export const askToTransfer = (order) => new Transfer(order);

class Transfer {
  #progress = h("div", { class: "stack" });
  /** @type {{matched: number, depth: number} | undefined} What the dialog has stated. No more are sent. */
  #counted;
  #order; #dialog;

  /** @param {Order} order */
  constructor(order) {
    const { verb, vhost, queue, selection } = order;
    const releases = verb === "Release";
    this.#order = order;
    this.#dialog = ask({
      title: `${verb} ${selection.delayed ? "delayed " : ""}messages of ${visible(queue)}`,
      verb,
      look: () => this.#look(),
      body: [
        ...(releases
          ? [muted("They become ready at once, for the queue's consumers. That cannot be undone. Attempts stay counted.")]
          : [...destinationFields(vhost, order.deadLetters),
            muted(selection.delayed && "Each keeps its due time. ", "A message that reaches no queue stays where it is. Cancelling midway loses nothing.")]),
        this.#progress,
      ],
      run: ({ kind, queue, exchange, key, anew }, closed) =>
        this.#run(releases ? undefined : kind === "origin" ? { origin: true } : { queue, exchange, routing_key: key || undefined }, Boolean(anew), closed),
    });
  }

  /**
   * An attempt that has not ended well is kept in the tab, so that the next to that place goes on with it even after a reload.
   * @param {object} [to] Without it, this gives what the keys of all places begin with.
   */
  #key(to) {
    const { verb, vhost, queue, selection } = this.#order;
    return `transfer ${JSON.stringify([verb, vhost, queue, selection])} ${JSON.stringify(to) ?? ""}`;
  }

  /** @type {(to?: object) => Attempt | null} */
  #unfinished = (to) => JSON.parse(sessionStorage.getItem(this.#key(to)) ?? "null");

  async #look() {
    const { verb, vhost, queue, selection } = this.#order;
    const [ticked, conditions] = [selection.ids?.length, conditionsOf(selection)];
    const goOn = (/** @type {number} */ scanned, /** @type {number} */ depth) => {
      this.#dialog.report(`Counting: searched ${count(scanned)} of ${count(depth)}…`);
      return this.#dialog.isOpen;
    };
    this.#counted ??= await (ticked || conditions.length ? countMessages(vhost, queue, selection, goOn) : countAll(vhost, queue, selection.delayed));
    const { matched, depth } = this.#counted;
    const all = plural(depth, selection.delayed ? "delayed message" : "ready message");
    const strong = (/** @type {string} */ text) => h("strong", {}, text);
    return [
      ticked ? h("p", {}, "This takes ", strong(plural(matched, "ticked message")), ".", matched < ticked && ` ${describeGone(ticked - matched)}`)
        : conditions.length ? [h("p", {}, "This takes ", strong(`${count(matched)} of the ${all}`), ": those"), h("ul", { class: "conditions" }, conditions.map((words) => h("li", {}, words)))]
        : h("p", {}, "This takes ", strong(`all of the ${all}`), "."),
      Object.keys(sessionStorage).some((key) => key.startsWith(this.#key())) && [
        notice("warn", `An earlier try did not finish. ${verb}${verb === "Release" ? "" : " to the same place"} goes on with it, and sends no message twice.`),
        verb === "Copy" && checkbox("anew", "Begin anew, and copy again what was copied then"),
      ],
    ];
  }

  /**
   * @param {object | undefined} to
   * @param {boolean} anew
   * @returns {Promise<Attempt>}
   */
  async #begin(to, anew) {
    const { verb, selection, done } = this.#order;
    const earlier = this.#unfinished(to);
    if (earlier && !anew) return earlier;
    if (!this.#counted) throw new Error("The messages are still being counted. Nothing was sent.");
    const { matched } = this.#counted;
    if (!matched) {
      done(true);
      throw new Final(`Nothing was ${pastTense[verb].toLowerCase()}. ${selection.ids ? describeGone(selection.ids.length) : "There is no such message."}`);
    }
    const { transfer } = await call("POST", path`warren/transfers`).catch((error) => {
      throw new Error(`${error.message} Nothing was sent.`);
    });
    const attempt = { transfer, to, limit: matched };
    sessionStorage.setItem(this.#key(to), JSON.stringify(attempt));
    return attempt;
  }

  /**
   * Asks the broker for one step after another, until the last or until the dialog is closed.
   * @param {object | undefined} to
   * @param {boolean} anew
   * @param {AbortSignal} closed
   */
  async #run(to, anew, closed) {
    const { verb, vhost, queue, selection, done } = this.#order;
    const [key, earlier] = [this.#key(to), this.#unfinished(to)];
    const attempt = await this.#begin(to, anew);
    /** @type {Totals | undefined} */
    let totals;
    const outcome = () => `${pastTense[verb]} ${plural(totals?.sent ?? 0, "message")}.`;
    try {
      while (!closed.aborted && (!totals || totals.next)) {
        totals = /** @type {Totals} */ (await call("POST", path`warren/queues/${vhost}/${queue}/${verb.toLowerCase()}`, { ...selection, ...attempt }));
        patch(this.#progress, h("progress", { value: totals.sent, max: attempt.limit }), muted(outcome()));
      }
    } catch (error) {
      const reason = (totals ? `${outcome()} Then it stopped: ` : "") + /** @type {Error} */ (error).message;
      const forgotten = error instanceof Refusal && error.code === "unknown_transfer";
      const untouched = !totals && !leavesDoubt(error) && attempt.transfer !== earlier?.transfer;
      // A copy that the broker has forgotten stays, so that only “Begin anew” repeats it.
      if (untouched || (forgotten && verb !== "Copy")) sessionStorage.removeItem(key);
      if (untouched && earlier) sessionStorage.setItem(key, JSON.stringify(earlier));
      if (!untouched) done(false);
      if (forgotten) throw new Final(reason);
      throw new Error(leavesDoubt(error) ? `${reason} More may have been sent. ${verb} goes on where the broker stopped, and sends no message twice.` : reason);
    }
    if (totals && !totals.next) return this.#finish(key, totals, outcome());
    done(false);
    return `Stopped. ${outcome()}`;
  }

  /**
   * @param {string} key
   * @param {Totals} totals
   * @param {string} outcome
   */
  #finish(key, { sent, unroutable, refused, reason, paused }, outcome) {
    const { verb, selection, done } = this.#order;
    const stayed = unroutable + refused;
    // A new move finds by itself what has stayed. A new copy would also find what was copied.
    if (!stayed || !sent || verb !== "Copy") {
      sessionStorage.removeItem(key);
      this.#counted = undefined;
    }
    done(!stayed);
    const rest = (paused ? " The rest was not looked at." : "") + (verb === "Copy" && sent && unroutable ? " Going on does not try again those that reached no queue." : "");
    if (stayed) throw new Error(`${outcome} ${count(stayed)} could not be sent and stayed: ${reason}.${rest}`);
    const gone = (selection.ids?.length ?? 0) - sent;
    if (gone > 0 || !sent) throw new Final(`${outcome} ${selection.ids ? describeGone(gone) : "They have left the queue meanwhile."}`);
    return outcome;
  }
}

/** @param {number} gone */
const describeGone = (gone) => `${plural(gone, "ticked message")} ${gone === 1 ? "has" : "have"} left the queue meanwhile, or ${gone === 1 ? "is" : "are"} with a consumer.`;

/**
 * @param {string} vhost
 * @param {boolean} [deadLetters]
 */
function destinationFields(vhost, deadLetters) {
  const kind = select("kind", [["queue", "A queue"], ["exchange", "An exchange"], ["origin", "The queue that each was dead-lettered from"]],
    deadLetters ? "origin" : "queue");
  return [field("To", kind), ...fieldsFor(kind,
    h("fieldset", { name: "queue" }, nameField("Queue", "queue", listNames("queues", vhost))),
    h("fieldset", { name: "exchange" },
      nameField("Exchange", "exchange", listNames("exchanges", vhost)),
      field("New routing key", input("key"), "Leave it empty for each message to keep its own.")))];
}
