// One message in full: its properties, its headers, and its body as JSON, text or hex.

import { NoAnswer, call, path } from "../api.js";
import { indent } from "../json.js";
import { h, patch } from "../ui/dom.js";
import { bytes, count, dateTime } from "../ui/format.js";
import { badge, code, facts, fieldsOf, link, muted, notice, segment } from "../ui/parts.js";
import { parkedReason } from "./parked.js";

/** @import {Message} from "../types.js" */

// More than this makes a browser stall. Hex takes four times the room.
const shownBytes = 1 << 20;
const shownHexBytes = 64 << 10;

/** @param {Message} message */
const bytesOf = ({ payload, payload_encoding }) =>
  payload_encoding === "base64" ? Uint8Array.from(atob(payload), (character) => character.charCodeAt(0)) : new TextEncoder().encode(payload);

/**
 * The body as text, if it is UTF-8 apart from a last character that was cut in two.
 * @param {Message} message
 */
export function textOf(message) {
  if (message.payload_encoding !== "base64") return message.payload;
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(bytesOf(message), { stream: Boolean(message.truncated) });
  } catch {
    return undefined;
  }
}

/**
 * Gives nothing for a number that cannot be seconds: some clients send milliseconds.
 * @param {unknown} seconds
 */
const dateOf = (seconds) => typeof seconds === "number" && seconds < 1e11 && dateTime(seconds * 1000);

/**
 * How often a message has been delivered, if its queue counts that.
 * @param {Message} message
 */
export function attemptsOf({ properties }) {
  const attempts = properties.headers?.["x-delivery-count"];
  return typeof attempts === "number" ? attempts : 0;
}

/** @param {Uint8Array} body */
function hexDump(body) {
  const hex = (/** @type {number} */ n, digits = 2) => n.toString(16).padStart(digits, "0");
  const lines = [];
  for (let offset = 0; offset < body.length; offset += 16) {
    const row = [...body.subarray(offset, offset + 16)];
    const letters = row.map((byte) => (byte >= 0x20 && byte < 0x7f ? String.fromCharCode(byte) : "."));
    lines.push(`${hex(offset, 4)}  ${row.map((byte) => hex(byte)).join(" ").padEnd(47)}  ${letters.join("")}`);
  }
  return lines.join("\n");
}

/**
 * @param {string} vhost
 * @param {string} queue
 * @param {Message} listed Its body may be cut short; the rest is fetched.
 */
export function inspector(vhost, queue, listed) {
  const body = h("div", { class: "stack" });
  showBody(body, listed);
  if (listed.truncated) {
    call("POST", path`warren/queues/${vhost}/${queue}/browse`, { ids: [listed.id], delayed: Boolean(listed.due_at), truncate: shownBytes })
      .then(({ messages: [whole] }) => {
        if (!whole) throw new Error("The message has moved on, so only its start is shown.");
        showBody(body, whole);
      })
      .catch((error) => body.append(notice("warn", error instanceof NoAnswer ? "The broker did not send the rest of the body. Open the message again." : error.message)));
  }
  const { headers = {}, timestamp, ...properties } = listed.properties;
  const death = headers["x-last-death-reason"];
  return h("div", { class: "stack" },
    body,
    h("h3", {}, "Properties"),
    facts([
      ["Exchange", link("exchange", listed.exchange)],
      ["Routing key", code(listed.routing_key)],
      ["Dead-lettered from", listed.origin && [link("queue", listed.origin), typeof death === "string" && badge(death, "warn")]],
      ["Parked", parkedReason(queue, listed)],
      ["Due", listed.due_at !== undefined && dateTime(listed.due_at)],
      ["Attempts so far", attemptsOf(listed) > 0 && count(attemptsOf(listed))],
      ["Redelivered", listed.redelivered ? "yes" : "no"],
      ...fieldsOf(properties),
      ["timestamp", timestamp !== undefined && [code(JSON.stringify(timestamp)), " ", muted(dateOf(timestamp))]],
    ]),
    Object.keys(headers).length > 0 && [h("h3", {}, "Headers"), facts(fieldsOf(headers))]);
}

/**
 * @param {HTMLElement} parent
 * @param {Message} message
 */
function showBody(parent, message) {
  const body = bytesOf(message);
  const text = textOf(message);
  const forms = {
    JSON: text && indent(text),
    Text: text ?? new TextDecoder().decode(body),
    Hex: hexDump(body.subarray(0, shownHexBytes)),
  };
  /** @param {string} chosen */
  function show(chosen) {
    const shown = chosen === "Hex" ? Math.min(body.length, shownHexBytes) : body.length;
    const choices = Object.entries(forms).map(([name, form]) =>
      segment(name, name === chosen, (name !== "JSON" || Boolean(form)) && (() => show(name))));
    patch(parent,
      h("div", { class: "toolbar" }, h("h3", {}, "Body"),
        muted(shown < message.payload_bytes && `the first ${bytes(shown)} of `, bytes(message.payload_bytes)),
        h("div", { class: "segments push", role: "group", "aria-label": "Show the body as" }, choices)),
      h("pre", { class: chosen === "Hex" && "hex", tabindex: 0 }, forms[/** @type {keyof forms} */ (chosen)]));
  }
  show(forms.JSON ? "JSON" : text === undefined ? "Hex" : "Text");
}
