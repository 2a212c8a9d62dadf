// What can be done to a queue's delayed messages alone.

import { call, path } from "../api.js";
import { ask } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { count, plural } from "../ui/format.js";
import { send } from "./transfer.js";

/**
 * @param {import("./transfer.js").Transfer} transfer
 * @param {string} howMany
 */
export function askToRelease(transfer, howMany) {
  const progress = h("div", { class: "stack" });
  ask({
    title: `Release ${transfer.what}?`,
    verb: "Release",
    body: [
      h("p", {}, `This makes ${howMany} ready at once, for the consumers of ${transfer.queue}. It cannot be undone. Attempts stay counted.`),
      progress,
    ],
    run: (_, closed) => send(transfer, undefined, progress, closed).finally(transfer.done),
  });
}

/**
 * @param {string} vhost
 * @param {string} queue
 * @param {number} delayed
 * @param {() => void} done
 */
export function askToPurgeDelayed(vhost, queue, delayed, done) {
  ask({
    title: `Purge the delayed messages of ${queue}?`,
    verb: "Purge",
    danger: true,
    body: h("p", {}, `This discards every delayed message for good (${count(delayed)} at the moment), whatever is selected or searched for. `,
      "That includes those that wait for a retry. Ready messages stay, and so do those that consumers hold."),
    async run() {
      const { purged } = await call("DELETE", path`warren/queues/${vhost}/${queue}/delayed`);
      done();
      return `Purged ${plural(purged, "delayed message")}.`;
    },
  });
}
