// What a stream's page has that another queue's does not.

import { call, path } from "../api.js";
import { ask } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { bytes, count, plural, span, visible } from "../ui/format.js";
import { badge, button, card, tile } from "../ui/parts.js";
import { Listing, numbers } from "../ui/table.js";

/** @import {NamedConsumer, Stream} from "../types.js" */
/** @typedef {NamedConsumer & {missed: number}} Place */

/** @param {Stream} stream */
export const offsetsTile = ({ first_offset: first, next_offset: next }) =>
  first === next ? tile("Next offset", count(next)) : tile("Offsets", `${count(first)} to ${count(next - 1)}`);

/** @param {Stream} stream */
export function describeRetention({ max_age: age, max_bytes: size }) {
  const limits = [age !== undefined && `for ${span(age)}`, size !== undefined && `up to ${bytes(size)}`].filter(Boolean);
  return limits.length ? `Keeps messages ${limits.join(", and ")}` : "Keeps every message, until the disk is full";
}

/** @param {Stream} stream */
export function lagBadge({ named_consumers: consumers }) {
  const lag = Math.max(0, ...consumers.map((consumer) => consumer.lag));
  return lag > 0 && badge(`lag ${count(lag)}`, "plain", "How far the slowest of its named consumers is behind");
}

export class NamedConsumersCard {
  /**
   * @param {string} vhost
   * @param {string} queue
   */
  constructor(vhost, queue) {
    /** @type {import("../ui/table.js").Column<Place>[]} */
    const columns = [
      {
        title: "Name",
        value: (place) => place.name,
        cell: (place) => [
          visible(place.name), !place.running && badge("stopped", "warn"),
          place.missed > 0 && badge(`${count(place.missed)} missed`, "bad", "Retention removed these before it had read them"),
        ],
      },
      numbers("Resumes at", (place) => place.offset),
      numbers("Lag", (place) => place.lag),
      { title: "", value: () => "", cell: (place) => button("Forget", !place.running && (() => askToForget(vhost, queue, place)), "danger") },
    ];
    this.listing = new Listing(columns, (place) => place.name, "No consumer has given an x-stream-consumer-name.");
    this.element = Object.assign(card("Named consumers", this.listing.element), { hidden: true });
  }

  /** @param {Stream | undefined} stream */
  show(stream) {
    this.element.hidden = !stream;
    if (stream) this.listing.show(stream.named_consumers.map((consumer) => ({ ...consumer, missed: stream.first_offset - consumer.offset })));
  }
}

/**
 * @param {string} vhost
 * @param {string} queue
 * @param {Place} place
 */
function askToForget(vhost, queue, { name, offset, lag }) {
  ask({
    title: `Forget the place of ${visible(name)}?`,
    verb: "Forget",
    danger: true,
    body: h("p", {}, `It would resume at offset ${offset}, with ${plural(lag, "message")} ahead of it. Afterwards it starts where it asks to, and by default after the last message.`),
    async run() {
      await call("DELETE", path`warren/queues/${vhost}/${queue}/consumers/${name}`);
      return `Forgot the place of ${visible(name)}.`;
    },
  });
}
