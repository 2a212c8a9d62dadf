// Messages that the broker keeps in a vhost's parked queue, in place of dropping them.

import { tableLines } from "../json.js";
import { address } from "../place.js";
import { h } from "../ui/dom.js";
import { plural, visible } from "../ui/format.js";
import { badge, muted, notice } from "../ui/parts.js";

/** @import {Message, ParkingVhost} from "../types.js" */

export const parkedQueue = "warren.parked";

const reasons = new Map([
  ["delivery-limit", "It came back to its queue too often, or could not be delivered."],
  ["no-exchange", "Its queue's dead-letter exchange was missing."],
  ["no-route", "Its queue's dead-letter exchange routed it to no queue."],
  ["target-full", "A queue that should have got it, as a dead letter or by an import, was full."],
  ["cycle", "As a dead letter it would have gone round in a circle."],
]);

/**
 * Why a message is parked. It keeps the header when it is moved on, so the queue counts too.
 * @param {string} queue
 * @param {Message} message
 */
export function parkedReason(queue, message) {
  const reason = message.properties.headers?.["x-parked-reason"];
  return queue === parkedQueue && typeof reason === "string" && describeParking(reason);
}

/** @param {string} reason */
export const describeParking = (reason) => [badge(reason, "warn"), " ", muted(reasons.get(reason))];

/**
 * The parked queue, with only the messages from one queue listed.
 * @param {string} origin
 */
export const parkedFrom = (origin) => address("queue", { name: parkedQueue, headers: tableLines({ "x-last-death-queue": origin })[0] });

export const parkedQueueNotice = () =>
  notice("warn", "The broker parks a message here when it would otherwise be dropped. Mend the cause, then move it back to its queue.");

/** @param {ParkingVhost[]} vhosts */
export function parkedNotice(vhosts) {
  const links = vhosts.filter((vhost) => vhost.messages_parked).map(({ name, messages_parked }, i) => [
    i > 0 && ", ", h("a", { href: address("queue", { vhost: name, name: parkedQueue }) }, `${plural(messages_parked, "message")} in the vhost ${visible(name)}`),
  ]);
  return links.length > 0 && notice("warn", "Parked in place of being dropped: ", links);
}
