import { call, get, listNames, path } from "../api.js";
import { parseTable, tableLines } from "../json.js";
import { ask } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { field, input, nameField, select, tableHint, textarea } from "../ui/form.js";
import { visible } from "../ui/format.js";
import { badge, button, code, facts, heading, link, managedBadge, managedNotice, notice } from "../ui/parts.js";
import { Listing } from "../ui/table.js";
import { ImportsCard, listImports } from "./imports.js";

/** @import {Binding, Exchange, View} from "../types.js" */

/** @param {Binding} binding */
const keyOf = (binding) => JSON.stringify([binding.source, binding.destination_type, binding.destination, binding.properties_key]);

/** @param {Binding} binding */
const argumentsOf = (binding) => tableLines(binding.arguments).map(code);

/**
 * @param {string} vhost
 * @param {string} nothing
 * @param {boolean} [whole]
 * @returns {Listing<Binding>}
 */
export const bindingListing = (vhost, nothing, whole) => new Listing([
  { title: "From", value: (b) => b.source, cell: (b) => link("exchange", b.source) },
  {
    title: "To",
    value: (b) => b.destination,
    cell: (b) => [link(b.destination_type, b.destination), b.destination_type === "exchange" && badge("exchange")],
  },
  { title: "Routing key", value: (b) => b.routing_key, cell: (b) => b.routing_key && code(b.routing_key) },
  { title: "Arguments", value: (b) => tableLines(b.arguments).join(" "), cell: argumentsOf },
  { title: "", cell: (b) => [managedBadge(b), button("Unbind", () => askToUnbind(vhost, b), "quiet danger")] },
], keyOf, nothing, whole);

/**
 * @param {import("../shell.js").Context} context
 * @returns {View}
 */
export function bindingsView({ vhost }) {
  const listing = bindingListing(vhost, "This vhost has no bindings yet.", true);
  const imports = new ImportsCard(vhost, "Across vhosts");
  return {
    title: "Bindings",
    element: h("div", { class: "stack" },
      heading("Bindings", button("Add a binding", () => askToBind(vhost, {}), "primary")), listing.element, imports.element),
    async refresh() {
      const [bindings, imported] = await Promise.all([listBindings(vhost), listImports(vhost)]);
      listing.show(bindings);
      imports.show(imported);
    },
  };
}

/**
 * Leaves out the binding that every queue has from the default exchange.
 * @param {string} vhost
 */
export async function listBindings(vhost) {
  /** @type {Binding[]} */
  const bindings = await get(path`bindings/${vhost}`);
  return bindings.filter((binding) => binding.source);
}

/**
 * @param {string} vhost
 * @param {{source?: string, destination?: string}} given
 */
export function askToBind(vhost, given) {
  const exchanges = listNames("exchanges", vhost);
  const destinations = Promise.all([listNames("queues", vhost), exchanges]).then((names) => names.flat());
  ask({
    title: "Add a binding",
    verb: "Bind",
    body: [
      nameField("From exchange", "source", exchanges, given.source),
      h("div", { class: "pair" },
        field("To", select("kind", [["q", "Queue"], ["e", "Exchange"]])),
        nameField("Name", "destination", destinations, given.destination)),
      field("Routing key", input("key"), "On a topic exchange, * stands for one word and # for any number."),
      field("Arguments", textarea("arguments", { rows: 2, placeholder: "x-match=all\nformat=pdf" }), tableHint),
    ],
    async run({ source, kind, destination, key, arguments: lines }) {
      await call("POST", path`bindings/${vhost}/e/${source}/${kind}/${destination}`, { routing_key: key, arguments: parseTable(lines) });
      return `Bound ${visible(destination)} to ${visible(source)}.`;
    },
  });
}

/**
 * @param {string} vhost
 * @param {Binding} binding
 */
function askToUnbind(vhost, binding) {
  const { source, destination, routing_key: key } = binding;
  const conditions = argumentsOf(binding);
  ask({
    title: "Remove this binding?",
    verb: "Unbind",
    danger: true,
    look: () => consequencesOfRemoving(vhost, [binding]),
    body: facts([["From", visible(source)], ["To", visible(destination)], ["Routing key", key && code(key)], ["Arguments", conditions.length > 0 && conditions]]),
    async run() {
      await call("DELETE", path`bindings/${vhost}/e/${source}/${binding.destination_type[0]}/${destination}/${binding.properties_key}`);
      return `Unbound ${visible(destination)} from ${visible(source)}.`;
    },
  });
}

const mostNamed = 5;

/**
 * Says which resources manage some bindings, and which auto-delete exchanges would go with them.
 * @param {string} vhost
 * @param {Binding[]} bindings
 * @param {string} [deleted] An exchange that goes anyway.
 */
export async function consequencesOfRemoving(vhost, bindings, deleted) {
  /** @type {Exchange[]} */
  const exchanges = await get(path`exchanges/${vhost}` + "?columns=name,auto_delete,managed_by");
  const candidates = exchanges.filter((exchange) => exchange.auto_delete && exchange.name !== deleted);
  const all = candidates.length ? await listBindings(vhost) : [];
  const [removed, bySource] = [new Set(bindings.map(keyOf)), Map.groupBy(all, (binding) => binding.source)];
  /** @type {Map<string, Exchange>} */
  const lost = new Map();
  const goes = (/** @type {Binding} */ b) => removed.has(keyOf(b)) || (b.destination_type === "exchange" && lost.has(b.destination));
  // The bindings to an exchange that goes may be the last ones of another.
  for (let before = -1; before < lost.size;) {
    before = lost.size;
    for (const exchange of candidates) if (bySource.get(exchange.name)?.every(goes)) lost.set(exchange.name, exchange);
  }
  const managers = bindings.flatMap((binding) => binding.managed_by ?? []);
  const named = managers.slice(0, mostNamed).join(", ") + (managers.length > mostNamed ? ` and ${managers.length - mostNamed} more` : "");
  return [
    managers.length > 0 && (bindings.length === 1 ? managedNotice(bindings[0]) : notice("managed", "Some of its bindings are managed by ", h("strong", {}, named), ".")),
    ...[...lost.values()].map(({ name, managed_by: manager }) =>
      notice("warn", "This also deletes the auto-delete exchange ", h("strong", {}, visible(name)), ", which is left with no binding.", manager && ` It is managed by ${manager}.`)),
  ];
}
