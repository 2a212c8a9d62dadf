// Labelled inputs, and reading them back.

import { h } from "./dom.js";

/** @import {Attributes} from "./dom.js" */

const verbatim = { autocomplete: "off", autocapitalize: "off", spellcheck: "false" };

/**
 * @param {string} label
 * @param {HTMLElement} control
 * @param {string} [hint]
 */
export const field = (label, control, hint) => h("label", { class: "field" }, h("span", {}, label), control, hint && h("small", {}, hint));

/**
 * @param {string} name
 * @param {Attributes} [attributes]
 */
export const input = (name, attributes) => h("input", { name, ...verbatim, ...attributes });

/**
 * @param {string} name
 * @param {Attributes} [attributes]
 * @param {string} [value]
 */
export const textarea = (name, attributes, value = "") => Object.assign(h("textarea", { name, rows: 1, ...verbatim, ...attributes }), { value });

/**
 * @param {string} name
 * @param {(string | [value: string, label: string])[]} choices
 * @param {string} [chosen]
 */
export function select(name, choices, chosen) {
  const pairs = choices.map((choice) => (typeof choice === "string" ? [choice, choice] : choice));
  return h("select", { name }, pairs.map(([value, label]) => h("option", { value, selected: value === chosen }, label)));
}

/**
 * @param {string} name
 * @param {string} label
 * @param {boolean} [checked]
 */
export const checkbox = (name, label, checked) => h("label", { class: "inline" }, h("input", { type: "checkbox", name, checked }), label);

/**
 * A required input that offers names as the user types.
 * @param {string} label
 * @param {string} name
 * @param {Promise<string[]>} names
 * @param {string} [value]
 */
export function nameField(label, name, names, value) {
  const list = h("datalist", { id: `${name}-names` });
  // Without suggestions the name can still be typed.
  names.then((names) => names.forEach((value) => list.append(h("option", { value }))), () => {});
  return h("div", {}, field(label, input(name, { list: list.id, required: true, value })), list);
}

/**
 * Keeps only that one of the fieldsets in the form whose name is chosen.
 * @param {HTMLSelectElement} choice
 * @param {HTMLFieldSetElement[]} fieldsets
 */
export function fieldsFor(choice, ...fieldsets) {
  const showChosen = () => fieldsets.forEach((fields) => (fields.disabled = fields.name !== choice.value));
  choice.onchange = showChosen;
  showChosen();
  return fieldsets;
}

export const tableHint = "One a line: name=text, or name:=JSON for a number, boolean, list or table.";

/**
 * The enabled controls' values by name. A checkbox is "on" or absent.
 * @param {HTMLFormElement} form
 */
export const valuesOf = (form) => /** @type {Record<string, string>} */ (Object.fromEntries(new FormData(form)));
