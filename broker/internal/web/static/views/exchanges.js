import { call, declare, get, path } from "../api.js";
import { parseTable } from "../json.js";
import { askToPublish } from "../messages/publish.js";
import { address } from "../place.js";
import { chart, withPoint } from "../ui/chart.js";
import { ask } from "../ui/dialog.js";
import { h, patch } from "../ui/dom.js";
import { checkbox, field, fieldsFor, input, select, tableHint, textarea } from "../ui/form.js";
import { exchangeName, perSecond, plural, rateOf, visible } from "../ui/format.js";
import { badge, button, card, facts, fieldsOf, heading, link, managedNotice, notice, traits } from "../ui/parts.js";
import { Listing, numbers } from "../ui/table.js";
import { askToBind, bindingListing, consequencesOfRemoving } from "./bindings.js";
import { ImportsCard, listImports } from "./imports.js";
import { unroutableCard } from "./unroutable.js";

/** @import {Binding, Exchange, Import, View} from "../types.js" */
/** @import {Context} from "../shell.js" */

/** @param {string} name */
export const isBuiltIn = (name) => name === "" || name.startsWith("amq.");

/** @param {Exchange} exchange */
const describeExport = ({ export_to: namespaces }) => namespaces && (namespaces.includes("*") ? "every namespace" : namespaces.join(", "));

/** @param {Exchange} exchange */
const exportBadge = (exchange) => exchange.export_to && badge("exported", "managed", `Exported to ${describeExport(exchange)}`);

/** @type {import("../ui/table.js").Column<Exchange>[]} */
const columns = [
  {
    title: "Name",
    // The last character of all puts the built-in ones after the user's own.
    value: ({ name }) => (isBuiltIn(name) ? "\uffff" : "") + exchangeName(name),
    cell: (exchange) => [link("exchange", exchange.name), isBuiltIn(exchange.name) && badge("built in"), traits(exchange), exportBadge(exchange)],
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
  const listing = new Listing(columns, (exchange) => exchange.name, "This vhost has no exchanges.", true);
  return {
    title: "Exchanges",
    element: h("div", { class: "stack" }, heading("Exchanges", button("Declare an exchange", () => askToDeclare(vhost), "primary")), listing.element),
    refresh: async () => listing.show(await get(path`exchanges/${vhost}`)),
  };
}

/**
 * Gives the exchange, the bindings from it, those to it from others, and its importers.
 * @param {string} vhost
 * @param {string} name
 * @returns {Promise<[Exchange, Binding[], Binding[], Import[]]>}
 */
const describeExchange = (vhost, name) => Promise.all([
  get(path`exchanges/${vhost}/${name}`),
  name ? get(path`exchanges/${vhost}/${name}/bindings/source`) : [],
  name ? get(path`exchanges/${vhost}/${name}/bindings/destination`).then((/** @type {Binding[]} */ all) => all.filter(({ source }) => source !== name)) : [],
  listImports(vhost).then((all) => all.filter((i) => i.source_vhost === vhost && i.source === name)),
]);

/**
 * @param {Context} context
 * @returns {View}
 */
export function exchangeView({ vhost, parameters: { name = "" } }) {
  /** @type {import("../ui/chart.js").Point[]} */
  let rates = [];
  const top = h("div", { class: "stack" }, heading([h("small", {}, "Exchange"), exchangeName(name)]));
  const bindings = bindingListing(vhost, name ? "It has no bindings." : "It takes no bindings. It routes to the queue whose name is the routing key.");
  const importers = new ImportsCard(vhost, "Imported by");

  async function refresh() {
    const [exchange, outgoing, incoming, imports] = await describeExchange(vhost, name);
    const unroutable = await unroutableCard(vhost, exchange);
    rates = withPoint(rates, rateOf(exchange, "publish_in"), rateOf(exchange, "publish_out"));
    patch(top,
      heading([h("small", {}, "Exchange"), exchangeName(name), ...traits(exchange)],
        h("a", { class: "button", href: address("topology", { focus: `exchange:${name}`, exchange: name }) }, "Show in topology"),
        !exchange.internal && button("Publish", () => askToPublish(vhost, name)),
        !isBuiltIn(name) && button("Delete", () => askToDelete(vhost, name), "danger")),
      managedNotice(exchange),
      unroutable,
      h("div", { class: "columns" }, chart("Message rates", ["Published to it", "Queued from those"], perSecond, rates), card("Settings", facts([
        ["Type", exchange.type], ["Durable", exchange.durable ? "yes" : "no"], ...fieldsOf(exchange.arguments), ["Policy", exchange.policy],
        ["Exported to", describeExport(exchange)],
      ]))));
    bindings.show([...outgoing, ...incoming]);
    importers.show(imports);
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
function askToDeclare(vhost) {
  const choice = select("type", Object.entries({ ...typeHints, ...pluginHints }).map(([type, hint]) => [type, `${type}: ${hint}`]));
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
      await declare(path`exchanges/${vhost}/${name}`, {
        type, durable: Boolean(durable), auto_delete: Boolean(autoDelete), internal: Boolean(internal), arguments: { ...required, ...parseTable(lines) },
      });
      location.assign(address("exchange", { name }));
      return `Declared the exchange ${visible(name)}.`;
    },
  });
}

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
      const [exchange, outgoing, incoming, imports] = await describeExchange(vhost, name);
      const bindings = [...outgoing, ...incoming];
      return [
        managedNotice(exchange),
        h("p", {}, `It has ${plural(bindings.length, "binding")}, which go with it. Clients that publish to it will get an error.`),
        imports.length > 0 && notice("warn", `It ends ${plural(imports.length, "import")} into other vhosts.`),
        await consequencesOfRemoving(vhost, bindings, name),
      ];
    },
    async run() {
      await call("DELETE", path`exchanges/${vhost}/${name}`);
      location.assign(address("exchanges"));
      return `Deleted the exchange ${visible(name)}.`;
    },
  });
}
