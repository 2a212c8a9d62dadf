import { call, get, path } from "../api.js";
import { ask } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { count, plural, visible } from "../ui/format.js";
import { notice } from "../ui/parts.js";

/**
 * @param {string} vhost
 * @param {string} name
 * @param {boolean} onlyDelayed
 * @param {() => void} done
 */
export function askToPurge(vhost, name, onlyDelayed, done) {
  ask({
    title: `Purge ${onlyDelayed ? "the delayed messages of " : ""}${visible(name)}?`,
    verb: "Purge",
    danger: true,
    async look() {
      /** @type {import("../types.js").Queue} */
      const { managed_by: manager, messages_ready: ready, messages_delayed: delayed } = await get(path`queues/${vhost}/${name}`);
      return [
        manager && notice("managed", "Managed by ", h("strong", {}, manager), ". The operator does not bring messages back."),
        h("p", {}, onlyDelayed
          ? `This discards every delayed message for good (${count(delayed)} at the moment), whatever is selected or searched for. ` +
            "That includes those that wait for a retry. Ready messages stay, and so do those that consumers hold."
          : `This discards every ready and every delayed message for good (${count(ready)} ready and ${count(delayed)} delayed at the moment), ` +
            "whatever is selected or searched for. Those that consumers hold stay."),
      ];
    },
    async run() {
      const { purged } = await call("DELETE", onlyDelayed ? path`warren/queues/${vhost}/${name}/delayed` : path`queues/${vhost}/${name}/contents`);
      done();
      return `Purged ${onlyDelayed ? plural(purged, "delayed message") : visible(name)}.`;
    },
  });
}
