// Which messages an action takes: in words, and counted by the broker.

import { call, path } from "../api.js";
import { tableLines } from "../json.js";
import { code } from "../ui/parts.js";

/** @import {Cause, MessageFilter, Scan} from "../types.js" */

/**
 * Each condition of a filter, to follow "messages".
 * @param {MessageFilter} filter
 * @returns {import("../ui/dom.js").Leaf[][]}
 */
export const conditionsOf = ({ from, until, contains, routing_key: key, headers, retrying }) => [
  from ? ["from ", code(from), " on"] : [],
  until ? ["before ", code(until)] : [],
  contains ? ["that contain ", code(contains)] : [],
  key ? ["with a routing key that matches ", code(key)] : [],
  ...tableLines(headers).map((line) => ["with the header ", code(line)]),
  retrying === undefined ? [] : [retrying ? "that wait for a retry" : "that their publisher has delayed"],
].filter((words) => words.length);

/**
 * Goes through a queue, which takes many calls if it is long.
 * @param {string} vhost
 * @param {string} queue
 * @param {MessageFilter} selection
 * @param {(scanned: number, depth: number) => boolean} goOn Is told of the progress, and says whether the count is still wanted.
 */
export async function countMessages(vhost, queue, selection, goOn) {
  /** @type {Map<string, Cause>} */
  const causes = new Map();
  for (let cursor, matched = 0, scanned = 0; ;) {
    /** @type {Scan & {matched: number, causes: Cause[]}} */
    const step = await call("POST", path`warren/queues/${vhost}/${queue}/count`, { ...selection, cursor });
    for (const { messages, ...cause } of step.causes) {
      const key = JSON.stringify(cause);
      causes.set(key, { ...cause, messages: messages + (causes.get(key)?.messages ?? 0) });
    }
    const depth = selection.delayed ? step.delayed ?? 0 : step.ready;
    [cursor, matched, scanned] = [step.next, matched + step.matched, scanned + step.scanned];
    if (!cursor) return { matched, depth, causes: [...causes.values()].sort((a, b) => b.messages - a.messages) };
    if (!goOn(scanned, depth)) throw new Error("The count was given up.");
  }
}

/**
 * How many messages are ready or delayed now. It reads next to none of them.
 * @param {string} vhost
 * @param {string} queue
 * @param {boolean} [delayed]
 */
export async function countAll(vhost, queue, delayed) {
  const { depth } = await countMessages(vhost, queue, { ids: [], delayed }, () => true);
  return { matched: depth, depth };
}
