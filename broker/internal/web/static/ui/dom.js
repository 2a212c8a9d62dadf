// Building and updating elements. A string always becomes a text node, never markup.

/** @typedef {Node | string | false | null | undefined} Leaf */
/** @typedef {Leaf | (Leaf | Leaf[])[]} Child */
/** @typedef {Record<string, string | number | boolean | undefined | ((event: any) => unknown)>} Attributes */

const handlers = /** @type {const} */ (["onclick", "onchange", "oninput", "onsubmit"]);

// Control characters and those that reorder or hide text could make one name pass for another.
const invisible = /[\0-\x08\v\f\x0e-\x1f\x7f-\x9f\u200b\u202a-\u202e\u2066-\u2069\ufeff]/g;

/** @param {Child[]} children */
function toNodes(children) {
  const reveal = (/** @type {string} */ character) => "\\u" + character.charCodeAt(0).toString(16).padStart(4, "0");
  return children.flat(2).flatMap((child) =>
    !child ? [] : child instanceof Node ? child : new Text(String(child).replace(invisible, reveal)));
}

/**
 * @template {HTMLElement | SVGElement} E
 * @param {E} element
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") Object.assign(element, { [name]: value });
    else if (value !== undefined && value !== false) setAttribute(element, name, value === true ? "" : String(value));
  }
  for (const node of toNodes(children)) element.append(node);
  return element;
}

/**
 * @param {HTMLElement | SVGElement} element
 * @param {string} name
 * @param {string} value
 */
function setAttribute(element, name, value) {
  // The content security policy forbids the style attribute, and allows the property.
  if (name === "style") element.style.cssText = value;
  else element.setAttribute(name, value);
}

/**
 * Makes an HTML element. Attributes and children that are false or undefined are left out.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} [attributes]
 * @param {Child[]} children
 */
export const h = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);

/**
 * Makes an SVG element.
 * @param {keyof SVGElementTagNameMap} tag
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
export const svg = (tag, attributes, ...children) => fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/**
 * Makes parent's children like the given, new ones. It changes only what differs, so that focus, scrolling
 * and selected text outlast a refresh. A link, or an element with a data-key, is never reused for another: the focus
 * would then be on something that the user has not chosen.
 * @param {Node} parent
 * @param {Child[]} children
 */
export function patch(parent, ...children) {
  const focused = document.activeElement;
  patchNodes(parent, toNodes(children));
  // An element that is moved loses the focus.
  if (focused instanceof HTMLElement && focused.isConnected && focused !== document.activeElement) focused.focus({ preventScroll: true });
}

/** @param {Node} node */
const keyOf = (node) => (node instanceof Element ? node.getAttribute("data-key") ?? node.getAttribute("href") : null);

/**
 * @param {Node} parent
 * @param {Node[]} wanted
 */
function patchNodes(parent, wanted) {
  const present = Map.groupBy([...parent.childNodes].reverse(), keyOf);
  const nodes = wanted.map((node) => {
    const old = present.get(keyOf(node))?.pop();
    if (old?.nodeName !== node.nodeName) return old?.remove(), node;
    if (old instanceof HTMLElement || old instanceof SVGElement) patchElement(old, /** @type {typeof old} */ (node));
    else if (old.nodeValue !== node.nodeValue) old.nodeValue = node.nodeValue;
    return old;
  });
  for (const extra of [...present.values()].flat()) extra.remove();
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

/**
 * @param {HTMLElement | SVGElement} old
 * @param {HTMLElement | SVGElement} wanted
 */
function patchElement(old, wanted) {
  for (const name of old.getAttributeNames()) if (!wanted.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of wanted.attributes) if (old.getAttribute(name) !== value) setAttribute(old, name, value);
  for (const name of handlers) Object.assign(old, { [name]: wanted[name] });
  // Once the user has touched these, they no longer follow their attributes. An input with a name is the user's own.
  if (old instanceof HTMLInputElement && !old.name) old.checked = wanted.hasAttribute("checked");
  if (old instanceof HTMLOptionElement && old.defaultSelected && !old.selected) old.selected = true;
  patchNodes(old, [...wanted.childNodes]);
}
