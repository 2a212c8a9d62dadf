import { Refusal, call, path } from "../api.js";
import { parseTable } from "../json.js";
import { Final, ask } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { checkbox, field, input, tableHint, textarea } from "../ui/form.js";
import { visible } from "../ui/format.js";

const propertyNames = [
  "app_id", "content_encoding", "content_type", "correlation_id", "expiration", "message_id", "priority", "reply_to", "timestamp", "type", "user_id",
];

/**
 * @param {string} vhost
 * @param {string} exchange
 * @param {{key?: string, headers?: string, properties?: string, done?: () => void}} [given]
 */
export function askToPublish(vhost, exchange, given = {}) {
  ask({
    title: exchange ? `Publish to ${visible(exchange)}` : "Publish through the default exchange",
    verb: "Publish",
    body: [
      field("Routing key", input("key", { value: given.key })),
      field("Body", textarea("body", { rows: 5, autofocus: Boolean(given.key) })),
      field("Headers", textarea("headers", { rows: 2, placeholder: "format=pdf\nx-opt-delivery-delay:=60000" }, given.headers), tableHint),
      field("Properties", textarea("properties", { rows: 2, placeholder: "content_type=application/json\npriority:=5" }, given.properties)),
      h("div", { class: "toolbar" }, checkbox("persistent", "Persistent", true), checkbox("base64", "The body is Base64")),
    ],
    async run({ key, body, headers, properties, persistent, base64 }) {
      const { routed } = await call("POST", path`exchanges/${vhost}/${exchange}/publish`, {
        routing_key: key,
        payload: body,
        payload_encoding: base64 ? "base64" : "string",
        properties: { ...parseProperties(properties), headers: headers.trim() ? parseTable(headers) : undefined, delivery_mode: persistent ? 2 : 1 },
      }).catch((error) => {
        const { taken_by: takers = [], imports = 0 } = error instanceof Refusal ? error.reply : {};
        if (takers.length + imports === 0) throw error;
        given.done?.();
        throw new Final(`Published in part: ${error.message}.`);
      });
      if (!routed) throw new Error("It reached no queue, and was dropped. Try its key in the topology to see why.");
      given.done?.();
      return "Published the message.";
    },
  });
}

/**
 * The API passes over a name that it does not know, so a misspelt one is caught here.
 * @param {string} lines
 */
function parseProperties(lines) {
  const properties = parseTable(lines);
  const unknown = Object.keys(properties).find((name) => !propertyNames.includes(name));
  if (unknown) throw new Error(`“${unknown}” is not one of the properties ${propertyNames.join(", ")}.`);
  return properties;
}
