import { declare, listQueues, path } from "../api.js";
import { parseTable } from "../json.js";
import { parkedQueue } from "../messages/parked.js";
import { address } from "../place.js";
import { ask } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { checkbox, field, input, select, tableHint, textarea } from "../ui/form.js";
import { count, perSecond, rateOf, visible } from "../ui/format.js";
import { badge, button, heading, link, traits } from "../ui/parts.js";
import { Listing, numbers } from "../ui/table.js";
import { lagBadge } from "./streams.js";

/** @import {Queue, View} from "../types.js" */
/** @import {Context} from "../shell.js" */

/** @param {Queue} queue */
const parkedBadge = ({ messages_parked }) =>
  messages_parked > 0 && badge(`${count(messages_parked)} parked`, "warn", `Messages from this queue wait in ${parkedQueue}`);

/** @param {Queue} queue */
const deadLetterBadge = ({ missing_dead_letter_exchange: name }) =>
  name && badge("dead-letter exchange missing", "warn", `The exchange ${name} does not exist`);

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
  const listing = new Listing(columns, (queue) => queue.name, "This vhost has no queues yet.", true);
  return {
    title: "Queues",
    element: h("div", { class: "stack" }, heading("Queues", button("Declare a queue", () => askToDeclare(vhost), "primary")), listing.element),
    refresh: async () => listing.show(await listQueues(vhost)),
  };
}

/** @param {string} vhost */
function askToDeclare(vhost) {
  ask({
    title: "Declare a queue",
    verb: "Declare",
    body: [
      field("Name", input("name", { required: true })),
      field("Type", select("type", [["", "The vhost's default"], "classic", "quorum", "stream"])),
      checkbox("durable", "Durable: outlasts a restart", true),
      checkbox("autoDelete", "Auto-delete: goes when its last consumer does"),
      field("Arguments", textarea("arguments", { rows: 3, placeholder: "x-message-ttl:=60000\nx-dead-letter-exchange=dead-letters" }), tableHint),
    ],
    async run({ name, type, durable, autoDelete, arguments: lines }) {
      await declare(path`queues/${vhost}/${name}`, { type, durable: Boolean(durable), auto_delete: Boolean(autoDelete), arguments: parseTable(lines) });
      location.assign(address("queue", { name }));
      return `Declared the queue ${visible(name)}.`;
    },
  });
}
