// One queue.

import { Refusal, call, get, path } from "../api.js";
import { MessageBrowser } from "../messages/browser.js";
import { parkedFrom, parkedQueue, parkedQueueNotice } from "../messages/parked.js";
import { askToPublish } from "../messages/publish.js";
import { askToPurge } from "../messages/purge.js";
import { address } from "../place.js";
import { chart, pointsOf } from "../ui/chart.js";
import { ask } from "../ui/dialog.js";
import { h, patch } from "../ui/dom.js";
import { checkbox } from "../ui/form.js";
import { bytes, count, duration, perSecond, plural, visible } from "../ui/format.js";
import { button, card, facts, fieldsOf, heading, managedNotice, notice, tile, traits } from "../ui/parts.js";
import { behaviourFacts } from "./behaviour.js";
import { askToBind, bindingListing, consequencesOfRemoving } from "./bindings.js";
import { consumerListing, withHolders } from "./consumers.js";
import { ImportsCard, listImports } from "./imports.js";
import { NamedConsumersCard, describeRetention, offsetsTile } from "./streams.js";

/** @import {Binding, History, Holder, Import, QueueDetails, View} from "../types.js" */

/**
 * @param {import("../shell.js").Context} context
 * @returns {View}
 */
export function queueView({ vhost, parameters: { name = "" } }) {
  const top = h("div", { class: "stack" }, heading([h("small", {}, "Queue"), visible(name)]));
  const [charts, settings] = [h("div", { class: "columns" }), h("div")];
  const browser = new MessageBrowser(vhost, name);
  const bindings = bindingListing(vhost, "Nothing is bound to it in this vhost. The default exchange still reaches it by its name.");
  const imports = new ImportsCard(vhost, "Imports");
  const consumers = consumerListing("Nothing consumes from this queue.");
  const named = new NamedConsumersCard(vhost, name);
  const bind = button("Add a binding", () => askToBind(vhost, { destination: name }), "corner");
  const rest = h("div", { class: "stack", hidden: true },
    browser.element, named.element, card("Consumers", consumers.element), charts, settings, card("Bindings", bind, bindings.element), imports.element);

  async function refresh() {
    /** @type {[QueueDetails, Binding[], Import[], Holder[], History]} */
    const [queue, bound, imported, holders, history] = await Promise.all([
      get(path`queues/${vhost}/${name}`), get(path`queues/${vhost}/${name}/bindings`), listImports(vhost, name),
      get(path`warren/holders/${vhost}/${name}`), get(path`warren/history/${vhost}/${name}`),
    ]);
    rest.hidden = false;
    patch(top, summary(vhost, queue, holders[0], browser));
    patch(charts,
      chart("Queued messages", ["Ready", "Unacknowledged", "Delayed"], count, pointsOf(history, "ready", "unacknowledged", "delayed")),
      chart("Message rates", ["In", "Delivered", "Acknowledged", "Redelivered"], perSecond, pointsOf(history, "publish", "deliver_get", "ack", "redeliver")));
    patch(settings, card("Settings", facts([
      ["Type", queue.type], ["Durable", queue.durable ? "yes" : "no"], ["Retention", queue.stream && describeRetention(queue.stream)], ...behaviourFacts(queue),
      ...fieldsOf(queue.arguments).filter(([key]) => key !== "x-queue-type"),
      ["Policy", queue.policy], ...fieldsOf(queue.effective_policy_definition),
    ])));
    bindings.show(bound.filter((binding) => binding.source));
    imports.show(imported);
    consumers.show(withHolders(queue.consumer_details ?? [], holders));
    named.show(queue.stream);
    browser.noteDepth(queue);
  }
  return { title: visible(name), element: h("div", { class: "stack" }, top, rest), refresh };
}

/**
 * @param {string} vhost
 * @param {QueueDetails} queue
 * @param {Holder | undefined} slowest
 * @param {MessageBrowser} browser
 */
function summary(vhost, queue, slowest, browser) {
  const { name, missing_dead_letter_exchange: missing, next_delayed_at: nextDue } = queue;
  return [
    heading([h("small", {}, "Queue"), visible(name), ...traits(queue)],
      h("a", { class: "button", href: address("topology", { focus: `queue:${name}` }) }, "Show in topology"),
      button("Publish", () => askToPublish(vhost, "", { key: name, done: () => browser.reload() })),
      !queue.stream && button("Purge", () => askToPurge(vhost, name, false, () => browser.reload()), "danger"),
      button("Delete", () => askToDelete(vhost, name), "danger")),
    managedNotice(queue),
    missing && notice("warn", "Its dead-letter exchange ", h("strong", {}, visible(missing)),
      " does not exist, so its dead letters reach no queue. Declare that exchange, or name another."),
    name === parkedQueue && parkedQueueNotice(),
    h("div", { class: "tiles", "data-key": "tiles" },
      tile(queue.stream ? "Messages" : "Ready", count(queue.messages_ready)),
      tile(nextDue ? `Delayed · next in about ${duration(nextDue - Date.now())}` : "Delayed", count(queue.messages_delayed)),
      queue.stream ? offsetsTile(queue.stream)
        : tile(slowest ? `Unacknowledged · oldest for ${duration(slowest.held_for)}` : "Unacknowledged", count(queue.messages_unacknowledged)),
      queue.messages_parked > 0 && tile("Parked", count(queue.messages_parked), parkedFrom(name)),
      tile("Consumers", count(queue.consumers)), tile("Size", bytes(queue.message_bytes))),
  ];
}

/** @param {{messages_ready: number, messages_unacknowledged: number, messages_delayed: number, consumers: number}} queue */
const describeContents = ({ messages_ready: ready, messages_unacknowledged: unacknowledged, messages_delayed: delayed, consumers }) =>
  `It has ${plural(ready + delayed + unacknowledged, "message")}${delayed ? ` (${count(delayed)} delayed)` : ""} and ${plural(consumers, "consumer")}`;

/**
 * @param {string} vhost
 * @param {string} name
 */
function askToDelete(vhost, name) {
  ask({
    title: `Delete ${visible(name)}?`,
    verb: "Delete",
    danger: true,
    async look() {
      const [queue, bindings] = await Promise.all([get(path`queues/${vhost}/${name}`), get(path`queues/${vhost}/${name}/bindings`)]);
      return [managedNotice(queue), h("p", {}, describeContents(queue), ". Its bindings go with it."), await consequencesOfRemoving(vhost, bindings)];
    },
    body: checkbox("force", "Delete it even if it has messages or consumers"),
    async run({ force }) {
      // The broker decides whether it is idle, since a message may have come after the last look.
      await call("DELETE", force ? path`queues/${vhost}/${name}` : path`warren/queues/${vhost}/${name}` + "?if-unused=true").catch((error) => {
        throw error instanceof Refusal && error.code === "not_drained" ? new Error(`${describeContents(error.reply.queues[0])}, so it was not deleted.`) : error;
      });
      location.assign(address("queues"));
      return `Deleted the queue ${visible(name)}.`;
    },
  });
}
