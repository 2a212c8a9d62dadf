import { call, listNames, path } from "../api.js";
import { ask } from "../ui/dialog.js";
import { h, patch } from "../ui/dom.js";
import { field, fieldsFor, input, nameField, select } from "../ui/form.js";
import { count, plural } from "../ui/format.js";
import { muted } from "../ui/parts.js";

/** @import {MessageFilter, Scan} from "../types.js" */

const pastTense = { Move: "Moved", Copy: "Copied", Release: "Released" };

/**
 * @typedef {object} Transfer
 * @property {keyof typeof pastTense} verb
 * @property {string} vhost
 * @property {string} queue
 * @property {MessageFilter} selection
 * @property {string} what The selection in words.
 * @property {boolean} deadLetters Some of the messages are known to be dead letters.
 * @property {() => void} done Called once anything may have been sent.
 */

/** @param {Transfer} transfer */
export function askToTransfer(transfer) {
  const { verb, vhost, what } = transfer;
  const kind = select("kind", [["queue", "A queue"], ["exchange", "An exchange"], ["origin", "The queue that each was dead-lettered from"]],
    transfer.deadLetters ? "origin" : "queue");
  const destinations = fieldsFor(kind,
    h("fieldset", { name: "queue" }, nameField("Queue", "queue", listNames("queues", vhost))),
    h("fieldset", { name: "exchange" },
      nameField("Exchange", "exchange", listNames("exchanges", vhost)),
      field("New routing key", input("key"), "Leave it empty for each message to keep its own.")));
  const progress = h("div", { class: "stack" });
  ask({
    title: `${verb} ${what}`,
    verb,
    body: [
      field("To", kind), destinations,
      muted(transfer.selection.delayed && "Each keeps its due time. ", "A message that reaches no queue stays where it is. Cancelling midway loses nothing."),
      progress,
    ],
    run({ kind, queue, exchange, key }, closed) {
      const to = kind === "origin" ? { origin: true } : { queue, exchange, routing_key: key || undefined };
      return send(transfer, to, progress, closed).finally(transfer.done);
    },
  });
}

/**
 * Asks the broker for one batch after another, until the last or until the dialog is closed.
 * @param {Transfer} transfer
 * @param {object | undefined} to
 * @param {HTMLElement} progress
 * @param {AbortSignal} closed
 */
export async function send({ verb, vhost, queue, selection }, to, progress, closed) {
  const total = { sent: 0, stayed: 0, scanned: 0, depth: 0, reason: "" };
  const outcome = () => `${pastTense[verb]} ${plural(total.sent, "message")}.`;
  let cursor;
  do {
    /** @type {Scan & {sent: number, unroutable: number, refused: number, reason?: string}} */
    const batch = await call("POST", path`warren/queues/${vhost}/${queue}/${verb.toLowerCase()}`, { ...selection, to, cursor })
      .catch((error) => {
        throw total.sent ? new Error(`${outcome()} Then it stopped: ${error.message}`) : error;
      });
    total.sent += batch.sent;
    total.stayed += batch.unroutable + batch.refused;
    total.scanned += batch.scanned;
    total.depth ||= selection.delayed ? (batch.delayed ?? 0) + batch.sent : batch.ready;
    total.reason ||= batch.reason ?? "";
    cursor = batch.next;
    patch(progress, h("progress", { value: cursor ? total.scanned : total.depth, max: total.depth }), muted(outcome()));
  } while (cursor && !closed.aborted);
  if (total.stayed) throw new Error(`${outcome()} ${count(total.stayed)} could not be sent and stayed: ${total.reason}`);
  return cursor ? `Stopped. ${outcome()}` : outcome();
}
