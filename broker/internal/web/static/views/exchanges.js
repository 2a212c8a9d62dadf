import { call, get, path } from "../api.js";
import { parseTable } from "../json.js";
import { askToPublish } from "../messages/publish.js";
import { address } from "../place.js";
import { Chart } from "../ui/chart.js";
import { ask } from "../ui/dialog.js";
import { h, patch } from "../ui/dom.js";
import { checkbox, field, fieldsFor, input, select, tableHint, textarea } from "../ui/form.js";
import { exchangeName, perSecond, rateOf } from "../ui/format.js";
import { badge, button, card, facts, fieldsOf, heading, link, managedNotice, traits } from "../ui/parts.js";
import { Listing, numbers } from "../ui/table.js";
import { askToBind, bindingListing } from "./bindings.js";
import { ImportsCard, listImports } from "./imports.js";
import { latestOverview } from "./overview.js";
import { unroutableCard } from "./unroutable.js";

/** @import {Binding, Exchange, Import, View} from "../types.js" */
/** @import {Context} from "../shell.js" */

/** @param {string} name */
export const isBuiltIn = (name) => name === "" || name.startsWith("amq.");

/** @type {import("../ui/table.js").Column<Exchange>[]} */
const columns = [
  {
    title: "Name",
    // The last character of all puts the built-in ones after the user's own.
    value: ({ name }) => (isBuiltIn(name) ? "\uffff" : "") + exchangeName(name),
    cell: (exchange) => [link("exchange", exchange.name), isBuiltIn(exchange.name) && badge("built in"), traits(exchange)],
  },
  { title: "Type", value: (exchange) => exchange.type },
  numbers("Published to it", (exchange) => rateOf(exchange, "publish_in"), perSecond),
  numbers("Queued from those", (exchange) => rateOf(exchange, "publish_out"), perSecond),
  numbers("Unroutable lately", (exchange) => exchange.messages_unroutable),
];

/**
 * @param {Context} context
 * @returns {View}
 */
export function exchangesView({ vhost }) {
  const listing = new Listing(columns, "This vhost has no exchanges.", true);
  return {
    title: "Exchanges",
    element: h("div", { class: "stack" }, heading("Exchanges", button("Declare an exchange", () => askToDeclare(vhost), "primary")), listing.element),
    refresh: async () => listing.show(await get(path`exchanges/${vhost}`)),
  };
}

/**
 * @param {Context} context
 * @returns {View}
 */
export function exchangeView({ vhost, parameters: { name = "" } }) {
  const rates = new Chart("Message rates", ["Published to it", "Queued from those"], perSecond);
  const top = h("div", { class: "stack" });
  const bindings = bindingListing(vhost, name ? "It has no bindings." : "It takes no bindings. It routes to the queue whose name is the routing key.");
  const importers = new ImportsCard(vhost, "Imported by");

  async function refresh() {
    /** @type {[Exchange, Binding[], Binding[], Import[]]} */
    const [exchange, outgoing, incoming, imports] = await Promise.all([
      get(path`exchanges/${vhost}/${name}`),
      name ? get(path`exchanges/${vhost}/${name}/bindings/source`) : [],
      name ? get(path`exchanges/${vhost}/${name}/bindings/destination`) : [],
      listImports(vhost),
    ]);
    const unroutable = await unroutableCard(vhost, exchange);
    rates.add(rateOf(exchange, "publish_in"), rateOf(exchange, "publish_out"));
    patch(top,
      heading([h("small", {}, "Exchange"), exchangeName(name), ...traits(exchange)],
        h("a", { class: "button", href: address("topology", { focus: `exchange:${name}`, exchange: name }) }, "Show in topology"),
        !exchange.internal && button("Publish", () => askToPublish(vhost, name)),
        !isBuiltIn(name) && button("Delete", () => askToDelete(vhost, exchange), "danger")),
      managedNotice(exchange),
      unroutable,
      h("div", { class: "columns" }, rates.draw(), card("Settings", facts([
        ["Type", exchange.type], ["Durable", exchange.durable ? "yes" : "no"], ...fieldsOf(exchange.arguments), ["Policy", exchange.policy],
      ]))));
    bindings.show([...outgoing, ...incoming.filter((binding) => binding.source !== name)]);
    importers.show(imports.filter((i) => i.source_vhost === vhost && i.source === name));
  }
  const bind = name && button("Add a binding", () => askToBind(vhost, { source: name }), "corner");
  const element = h("div", { class: "stack" }, top, card("Bindings", bind, bindings.element), importers.element);
  return { title: exchangeName(name), element, refresh };
}

/** @type {Record<string, string>} */
const typeHints = {
  direct: "by an equal routing key", topic: "by a pattern with * and #", fanout: "to every binding",
  headers: "by header values", "x-consistent-hash": "to one binding, by a hash",
  "x-modulus-hash": "to one binding, by a hash modulo their number", "x-local-random": "to one binding, at random",
};

/** @type {Record<string, string>} These route like one of the types above. */
const pluginHints = { "x-delayed-message": "after a message's x-delay", "x-message-deduplication": "to every binding, once" };

/** @param {string} vhost */
async function askToDeclare(vhost) {
  const types = new Set([...Object.keys(typeHints), ...(await latestOverview()).exchange_types.map((type) => type.name)]);
  const hints = { ...typeHints, ...pluginHints };
  const choice = select("type", [...types].map((type) => (hints[type] ? [type, `${type}: ${hints[type]}`] : type)));
  ask({
    title: "Declare an exchange",
    verb: "Declare",
    body: [
      field("Name", input("name", { required: true })),
      field("Type", choice),
      fieldsFor(choice,
        h("fieldset", { name: "x-delayed-message" }, field("Routes as", select("delayedType", Object.keys(typeHints)), "The argument x-delayed-type.")),
        h("fieldset", { name: "x-message-deduplication" },
          field("Ids to remember", input("cacheSize", { type: "number", min: 1, required: true, value: "10000" }),
            "The argument x-cache-size. A message's id is its x-deduplication-header."))),
      checkbox("durable", "Durable: outlasts a restart", true),
      checkbox("autoDelete", "Auto-delete: goes when its last binding does"),
      checkbox("internal", "Internal: only other exchanges may publish to it"),
      field("Arguments", textarea("arguments", { rows: 2, placeholder: "alternate-exchange=unrouted" }), tableHint),
    ],
    async run({ name, type, durable, autoDelete, internal, delayedType, cacheSize, arguments: lines }) {
      const required = { "x-delayed-type": delayedType, "x-cache-size": cacheSize && Number(cacheSize) };
      await call("PUT", path`exchanges/${vhost}/${name}`, {
        type, durable: Boolean(durable), auto_delete: Boolean(autoDelete), internal: Boolean(internal), arguments: { ...required, ...parseTable(lines) },
      });
      location.assign(address("exchange", { name }));
      return `Declared the exchange ${name}.`;
    },
  });
}

/**
 * @param {string} vhost
 * @param {Exchange} exchange
 */
function askToDelete(vhost, exchange) {
  ask({
    title: `Delete ${exchange.name}?`,
    verb: "Delete",
    danger: true,
    body: [managedNotice(exchange), h("p", {}, "Its bindings go with it, and clients that publish to it will get an error.")],
    async run() {
      await call("DELETE", path`exchanges/${vhost}/${exchange.name}`);
      location.assign(address("exchanges"));
      return `Deleted the exchange ${exchange.name}.`;
    },
  });
}
