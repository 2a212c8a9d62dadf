// A queue's retries, consumer timeout and deduplication, in words.

import { count, plural, span } from "../ui/format.js";
import { muted } from "../ui/parts.js";

/** @import {Behaviour} from "../types.js" */

// The broker's longest wait, which stands for a retry without a cap.
const tenYears = 10 * 365 * 86_400_000;

/** @type {Record<string, string>} */
const retried = { all: "A message that comes back", failed: "A message whose delivery failed", returned: "A message that comes back without having failed" };

/** @param {NonNullable<Behaviour["retry"]>} retry */
function describeRetry({ type, min, max, backoff }) {
  const growth = backoff === "exponential" ? "twice as long each time" : `${span(min)} longer with each further failure`;
  return `${retried[type]} waits ${span(min)}${max > min ? `, then ${growth}` : ""}${max > min && max < tenYears ? `, up to ${span(max)}` : ""}`;
}

/** @param {NonNullable<Behaviour["deduplication"]>} deduplication */
const describeDeduplication = ({ window, size, by_message_id }) =>
  `By ${by_message_id ? "message id" : "x-deduplication-header"}, ${window ? `for ${span(window)}` : "while the first copy is queued"}` +
  (size ? `, among the last ${count(size)}` : "");

/**
 * @param {Behaviour} queue
 * @returns {[string, import("../ui/dom.js").Child][]}
 */
export const behaviourFacts = ({ retry, delivery_limit: limit, consumer_timeout: timeout, deduplication, message_stats: stats }) => [
  ["Retry", retry && describeRetry(retry)],
  ["Attempts", typeof limit === "number" ? `At most ${count(limit + 1)}` : limit && "No limit"],
  ["Consumer timeout", timeout !== undefined && [span(timeout), muted(` · ${plural(stats.timeout, "message")} taken back`)]],
  ["Deduplication", deduplication && [
    describeDeduplication(deduplication), muted(` · about ${plural(deduplication.ids, "id")} remembered, ${plural(stats.drop_duplicate, "duplicate")} dropped`),
  ]],
];
