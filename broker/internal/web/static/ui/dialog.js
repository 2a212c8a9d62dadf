// Dialogs that change something on the broker, and the lines that report the result.

import { Refusal, leavesDoubt, path, probe } from "../api.js";
import { h, patch } from "./dom.js";
import { valuesOf } from "./form.js";
import { button, muted, notice } from "./parts.js";

/** @import {Child} from "./dom.js" */

const toastTime = 6000;

export const toasts = h("div", { class: "toasts", role: "status" });

/** @param {HTMLElement} toast */
export function announce(toast) {
  toasts.querySelector(".notice:not(:has(button))")?.remove();
  toasts.append(toast);
  setTimeout(() => toast.remove(), toastTime);
}

/**
 * Announces what must not be missed. It stays until it is dismissed.
 * @param {HTMLElement} toast
 */
function post(toast) {
  toast.append(button("Dismiss", () => toast.remove(), "quiet"));
  toasts.append(toast);
  return toast;
}

/** @param {unknown} error The API gives no reason for a missing object that is read or deleted. */
const describe = (error) => (error instanceof Refusal && error.message === "Not Found" ? "This does not exist any more." : /** @type {Error} */ (error).message);

/** An error after which going ahead again would do harm, or nothing. */
export class Final extends Error {}

/**
 * @typedef {object} Question
 * @property {string} title
 * @property {() => Promise<Child>} [look]
 *   Asks the broker what going ahead would do now. It is asked again every few seconds, and the button waits for it.
 * @property {Child} [body]
 * @property {string} verb The label of the button that goes ahead.
 * @property {boolean} [danger]
 * @property {(values: Record<string, string>, closed: AbortSignal) => Promise<string>} run
 *   Does it, and says what was done. If it throws, the dialog stays open with all that was typed.
 */

/** @param {Question} question */
export const ask = (question) => new Dialog(question);

class Dialog {
  #closed = new AbortController();
  #findings = h("div", { class: "stack", "aria-live": "polite" });
  #problem = h("div", { role: "alert" });
  /** @type {"ready" | "checking" | "sent" | "over"} While it is checking that the broker answers, nothing has been sent. */
  #state = "ready";
  #informed;
  #looking = false;
  /** @type {HTMLElement | undefined} Says that it was closed too late. */
  #pending;
  #question; #cancel; #submit; #form; #element;

  /** @param {Question} question */
  constructor(question) {
    const { title, body, verb, danger, look } = question;
    this.#question = question;
    this.#informed = !look;
    this.#cancel = button("Cancel", () => this.#element.close());
    this.#submit = h("button", { class: danger ? "danger solid" : "primary" }, verb);
    this.#form = h("form", { onsubmit: (event) => (event.preventDefault(), this.#goAhead()) },
      h("h2", {}, title), this.#findings, body, this.#problem, h("div", { class: "actions" }, this.#cancel, this.#submit));
    this.#element = h("dialog", { "aria-label": title }, this.#form);
    this.#element.addEventListener("close", () => this.#noteClosed());
    const { signal } = this.#closed;
    addEventListener("hashchange", () => this.#element.close(), { signal });
    addEventListener("broker-answered", () => this.#look(), { signal });
    patch(this.#findings, look && muted("Asking the broker…"));
    this.#enter("ready");
    document.body.append(this.#element);
    this.#element.showModal();
    this.#look();
  }

  /**
   * Says how far a long look has come.
   * @param {string} progress
   */
  report(progress) {
    patch(this.#findings, muted(progress));
  }

  get isOpen() {
    return this.#element.open;
  }

  /** @param {"ready" | "checking" | "sent" | "over"} state */
  #enter(state) {
    this.#state = state;
    this.#submit.ariaDisabled = state === "ready" && this.#informed ? null : "true";
    if (state !== "over") return;
    this.#submit.remove();
    this.#cancel.textContent = "Close";
    this.#cancel.focus();
  }

  async #look() {
    const { look } = this.#question;
    if (!look || this.#looking || this.#state !== "ready") return;
    this.#looking = true;
    try {
      patch(this.#findings, await look());
      this.#informed = true;
    } catch (error) {
      patch(this.#findings, notice("warn", describe(error)));
      this.#informed = false;
    }
    this.#looking = false;
    if (this.#state === "ready") this.#enter("ready");
  }

  #noteClosed() {
    this.#closed.abort();
    this.#element.remove();
    if (this.#state === "sent") {
      this.#pending = post(notice("warn", `${this.#subject}: this was sent before you cancelled. It is not known yet whether it was done.`));
    }
  }

  get #subject() {
    return this.#question.title.replace(/\?$/, "");
  }

  async #goAhead() {
    if (this.#submit.ariaDisabled) return;
    const [values, { signal }] = [valuesOf(this.#form), this.#closed];
    patch(this.#problem);
    this.#enter("checking");
    try {
      // What is sent to a broker that hangs cannot be taken back, and is done whenever it wakes.
      await probe(path`whoami`, signal);
    } catch (error) {
      this.#enter("ready");
      return patch(this.#problem, notice("bad", /** @type {Error} */ (error).message, " Nothing was sent."));
    }
    if (!this.isOpen) return;
    this.#enter("sent");
    try {
      const report = await this.#question.run(values, signal);
      this.#state = "over";
      (this.#pending ? post : announce)(notice("good", report));
      this.#element.close();
    } catch (error) {
      const doubt = leavesDoubt(error);
      const reason = [describe(error), doubt && " It is not known whether this was done, or still will be. Look before you try again."];
      this.#informed = !this.#question.look;
      this.#enter(doubt || error instanceof Final ? "over" : "ready");
      if (this.isOpen) patch(this.#problem, notice("bad", reason));
      else post(notice("bad", `${this.#subject}: `, reason));
      this.#look();
    }
    this.#pending?.remove();
    dispatchEvent(new Event("broker-changed"));
  }
}
