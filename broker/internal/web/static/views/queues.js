import { Refusal, call, get, listQueues, path } from "../api.js";
import { parseTable } from "../json.js";
import { MessageBrowser } from "../messages/browser.js";
import { parkedFrom, parkedQueue, parkedQueueNotice } from "../messages/parked.js";
import { askToPublish } from "../messages/publish.js";
import { address } from "../place.js";
import { Chart } from "../ui/chart.js";
import { ask } from "../ui/dialog.js";
import { h, patch } from "../ui/dom.js";
import { checkbox, field, input, select, tableHint, textarea } from "../ui/form.js";
import { bytes, count, duration, perSecond, plural, rateOf } from "../ui/format.js";
import { badge, button, card, facts, fieldsOf, heading, link, managedNotice, notice, tile, traits } from "../ui/parts.js";
import { Listing, numbers } from "../ui/table.js";
import { behaviourFacts } from "./behaviour.js";
import { askToBind, bindingListing } from "./bindings.js";
import { consumerListing } from "./clients.js";
import { ImportsCard, listImports } from "./imports.js";
import { latestOverview } from "./overview.js";
import { NamedConsumersCard, describeRetention, lagBadge, offsetsTile } from "./streams.js";

/** @import {Binding, Import, Queue, QueueDetails, View} from "../types.js" */
/** @import {Context} from "../shell.js" */

/** @param {Queue} queue */
const parkedBadge = ({ messages_parked }) =>
  messages_parked > 0 && badge(`${count(messages_parked)} parked`, "warn", `Messages from this queue wait in ${parkedQueue}`);

/** @param {Queue} queue */
const deadLetterBadge = ({ missing_dead_letter_exchange: name }) =>
  name && badge("dead-letter exchange missing", "warn", `The exchange ${name} does not exist`);

/** @param {Queue} queue */
const deadLetterNotice = ({ missing_dead_letter_exchange: name }) =>
  name && notice("warn", "Its dead-letter exchange ", h("strong", {}, name), " does not exist, so its dead letters reach no queue. Declare that exchange, or name another.");

/** @type {import("../ui/table.js").Column<Queue>[]} */
const columns = [
  { title: "Name", value: (queue) => queue.name, cell: (queue) => [link("queue", queue.name), traits(queue), parkedBadge(queue), deadLetterBadge(queue), queue.stream && lagBadge(queue.stream)] },
  { title: "Type", value: (queue) => queue.type },
  numbers("Ready", (queue) => queue.messages_ready),
  numbers("Delayed", (queue) => queue.messages_delayed),
  numbers("Unacknowledged", (queue) => queue.messages_unacknowledged),
  {
    ...numbers("Consumers", (queue) => queue.consumers),
    cell: (queue) => (queue.messages_ready && !queue.consumers && !queue.stream ? badge("none", "warn", "Messages wait, and nothing consumes them") : count(queue.consumers)),
  },
  numbers("In", (queue) => rateOf(queue, "publish"), perSecond),
  numbers("Out", (queue) => rateOf(queue, "deliver_get"), perSecond),
];

/**
 * @param {Context} context
 * @returns {View}
 */
export function queuesView({ vhost }) {
  const listing = new Listing(columns, "This vhost has no queues yet.", true);
  return {
    title: "Queues",
    element: h("div", { class: "stack" }, heading("Queues", button("Declare a queue", () => askToDeclare(vhost), "primary")), listing.element),
    refresh: async () => listing.show(await listQueues(vhost)),
  };
}

/**
 * @param {Context} context
 * @returns {View}
 */
export function queueView({ vhost, parameters: { name = "", from, show } }) {
  const rates = new Chart("Message rates", ["In", "Delivered", "Acknowledged", "Redelivered"], perSecond);
  const [top, details] = [h("div", { class: "stack" }), h("div", { class: "columns" })];
  const browser = new MessageBrowser(vhost, name, { from, show });
  const bindings = bindingListing(vhost, "Nothing is bound to it in this vhost. The default exchange still reaches it by its name.");
  const imports = new ImportsCard(vhost, "Imports");
  const consumers = consumerListing("Nothing consumes from this queue.");
  const named = new NamedConsumersCard(vhost, name);
  const bind = button("Add a binding", () => askToBind(vhost, { destination: name }), "corner");

  async function refresh() {
    /** @type {[QueueDetails, Binding[], Import[]]} */
    const [queue, bound, imported] = await Promise.all([
      get(path`queues/${vhost}/${name}`), get(path`queues/${vhost}/${name}/bindings`), listImports(vhost, name),
    ]);
    rates.add(...["publish", "deliver_get", "ack", "redeliver"].map((counter) => rateOf(queue, counter)));
    patch(top, summary(vhost, queue, browser));
    patch(details, rates.draw(), card("Settings", facts([
      ["Type", queue.type], ["Durable", queue.durable ? "yes" : "no"], ["Retention", queue.stream && describeRetention(queue.stream)], ...behaviourFacts(queue),
      ...fieldsOf(queue.arguments).filter(([key]) => key !== "x-queue-type"),
      ["Policy", queue.policy], ...fieldsOf(queue.effective_policy_definition),
    ])));
    bindings.show(bound.filter((binding) => binding.source));
    imports.show(imported);
    consumers.show(queue.consumer_details ?? []);
    named.show(queue.stream);
    browser.noteDepth(queue);
  }
  const element = h("div", { class: "stack" },
    top, browser.element, named.element, details, card("Bindings", bind, bindings.element), imports.element, card("Consumers", consumers.element));
  return { title: name, element, refresh };
}

/**
 * @param {string} vhost
 * @param {QueueDetails} queue
 * @param {MessageBrowser} browser
 */
function summary(vhost, queue, browser) {
  return [
    heading([h("small", {}, "Queue"), queue.name, ...traits(queue)],
      h("a", { class: "button", href: address("topology", { focus: `queue:${queue.name}` }) }, "Show in topology"),
      button("Publish", () => askToPublish(vhost, "", { key: queue.name, done: () => browser.reload() })),
      !queue.stream && button("Purge", () => askToPurge(vhost, queue, browser), "danger"),
      button("Delete", () => askToDelete(vhost, queue), "danger")),
    managedNotice(queue),
    deadLetterNotice(queue),
    queue.name === parkedQueue && parkedQueueNotice(),
    h("div", { class: "tiles" },
      tile(queue.stream ? "Messages" : "Ready", count(queue.messages_ready)), tile(`Delayed${nextDue(queue)}`, count(queue.messages_delayed)),
      queue.stream ? offsetsTile(queue.stream) : tile("Unacknowledged", count(queue.messages_unacknowledged)),
      queue.messages_parked > 0 && tile("Parked", count(queue.messages_parked), parkedFrom(queue.name)),
      tile("Consumers", count(queue.consumers)), tile("Size", bytes(queue.message_bytes))),
  ];
}

/** @param {QueueDetails} queue */
const nextDue = ({ next_delayed_at: at }) => (at ? ` · next in about ${duration(at - Date.now())}` : "");

/** @param {string} vhost */
async function askToDeclare(vhost) {
  const types = (await latestOverview()).warren_queue_types;
  ask({
    title: "Declare a queue",
    verb: "Declare",
    body: [
      field("Name", input("name", { required: true })),
      field("Type", select("type", [["", "The vhost's default"], ...types])),
      checkbox("durable", "Durable: outlasts a restart", true),
      checkbox("autoDelete", "Auto-delete: goes when its last consumer does"),
      field("Arguments", textarea("arguments", { rows: 3, placeholder: "x-message-ttl:=60000\nx-dead-letter-exchange=dead-letters" }), tableHint),
    ],
    async run({ name, type, durable, autoDelete, arguments: lines }) {
      await call("PUT", path`queues/${vhost}/${name}`, { type, durable: Boolean(durable), auto_delete: Boolean(autoDelete), arguments: parseTable(lines) });
      location.assign(address("queue", { name }));
      return `Declared the queue ${name}.`;
    },
  });
}

/**
 * @param {string} vhost
 * @param {Queue} queue
 * @param {MessageBrowser} browser
 */
function askToPurge(vhost, queue, browser) {
  ask({
    title: `Purge ${queue.name}?`,
    verb: "Purge",
    danger: true,
    body: h("p", {}, "This discards every ready and every delayed message for good ",
      `(${count(queue.messages_ready)} ready and ${count(queue.messages_delayed)} delayed at the moment). Those that consumers hold stay.`),
    async run() {
      await call("DELETE", path`queues/${vhost}/${queue.name}/contents`);
      browser.reload();
      return `Purged ${queue.name}.`;
    },
  });
}

/**
 * @param {string} vhost
 * @param {Queue} queue
 */
function askToDelete(vhost, queue) {
  const { name } = queue;
  ask({
    title: `Delete ${name}?`,
    verb: "Delete",
    danger: true,
    body: [
      managedNotice(queue),
      h("p", {}, `It has ${plural(queue.messages_ready + queue.messages_delayed + queue.messages_unacknowledged, "message")}`,
        queue.messages_delayed > 0 && ` (${count(queue.messages_delayed)} delayed)`, ` and ${plural(queue.consumers, "consumer")}. Its bindings go with it.`),
      checkbox("force", "Delete it even if it has messages or consumers"),
    ],
    async run({ force }) {
      // The broker decides whether it is idle, since a message may have come after the last refresh.
      await call("DELETE", force ? path`queues/${vhost}/${name}` : path`warren/queues/${vhost}/${name}` + "?if-unused=true").catch((error) => {
        throw error instanceof Refusal && error.code === "not_drained" ? new Error("It has messages or consumers, so it was not deleted.") : error;
      });
      location.assign(address("queues"));
      return `Deleted the queue ${name}.`;
    },
  });
}
