// Dialogs that change something on the broker, and the line that reports the result.

import { h, patch } from "./dom.js";
import { valuesOf } from "./form.js";
import { button, notice } from "./parts.js";

const toastTime = 6000;

export const toasts = h("div", { class: "toasts", role: "status" });

/** @param {HTMLElement} toast */
export function announce(toast) {
  toasts.replaceChildren(toast);
  setTimeout(() => toast.remove(), toastTime);
}

/**
 * @typedef {object} Question
 * @property {string} title
 * @property {import("./dom.js").Child} body
 * @property {string} verb The label of the button that goes ahead.
 * @property {boolean} [danger]
 * @property {(values: Record<string, string>, closed: AbortSignal) => Promise<string>} run
 *   Does it, and says what was done. If it throws, the dialog stays open with all that was typed.
 */

/** @param {Question} question */
export function ask({ title, body, verb, danger, run }) {
  const closed = new AbortController();
  const problem = h("div", { role: "alert" });
  const submit = h("button", { class: danger ? "danger solid" : "primary" }, verb);
  /** @type {HTMLFormElement} */
  const form = h("form", { onsubmit }, h("h2", {}, title), body, problem,
    h("div", { class: "actions" }, button("Cancel", () => dialog.close()), submit));
  const dialog = h("dialog", { "aria-label": title }, form);
  dialog.addEventListener("close", () => {
    closed.abort();
    dialog.remove();
  });
  addEventListener("hashchange", () => dialog.close(), { signal: closed.signal });
  document.body.append(dialog);
  dialog.showModal();

  /** @param {SubmitEvent} event */
  async function onsubmit(event) {
    event.preventDefault();
    if (submit.ariaDisabled) return;
    submit.ariaDisabled = "true";
    patch(problem);
    try {
      announce(notice("good", await run(valuesOf(form), closed.signal)));
      dialog.close();
    } catch (error) {
      const refusal = notice("bad", /** @type {Error} */ (error).message);
      if (dialog.open) patch(problem, refusal);
      else announce(refusal);
    }
    submit.ariaDisabled = null;
    dispatchEvent(new Event("broker-changed"));
  }
}
