// Calls to the management API, and the login that they carry.

import { parseExactly } from "./json.js";

/** @import {User} from "./types.js" */

const usualPatience = 30_000;
// For the calls that ask whether the broker is there at all. A node with no leader takes 5 seconds to say so.
const shortPatience = 7000;

// The password stays in memory. For a reload, the tab keeps a ticket that the broker gave for it.
let authorization = sessionStorage.getItem("ticket") ?? "";
let reads = new AbortController();

/** The broker's refusal of a call. */
export class Refusal extends Error {
  /**
   * @param {number} status
   * @param {{error?: string, reason?: string}} reply
   */
  constructor(status, reply) {
    super(reply.reason ?? `The broker answered with status ${status}.`);
    this.status = status;
    this.code = reply.error;
    this.reply = /** @type {Record<string, any>} */ (reply);
  }

  /** The API spells its refusal of a login with a z, and that of a permission with an s. */
  get ofLogin() {
    return this.code === "not_authorized";
  }
}

/** A call that may or may not have reached the broker. */
export class NoAnswer extends Error {
  constructor() {
    super("The broker did not answer.");
  }
}

/**
 * Whether a change may have been made in spite of the error. A broker that loses the lead cannot tell either.
 * @param {unknown} error
 */
export const leavesDoubt = (error) => error instanceof NoAnswer || (error instanceof Refusal && error.code === "unavailable");

/**
 * A template tag for a path under /api, in which each value stays one segment. "" is the default exchange.
 * @param {TemplateStringsArray} parts
 * @param {string[]} names
 */
export function path(parts, ...names) {
  // A browser resolves these even when they are escaped, and the call would act on another object.
  if (names.some((name) => name === "." || name === "..")) {
    throw new Error("A browser cannot address the names “.” and “..”. Use the warren command or an AMQP client.");
  }
  return "api/" + String.raw(parts, ...names.map((name) => encodeURIComponent(name || "amq.default")));
}

/** @typedef {{login?: string, signal?: AbortSignal, patience?: number}} Options */

/**
 * @param {string} method
 * @param {string} url
 * @param {unknown} [body]
 * @param {Options} [options]
 * @returns {Promise<{status: number, reply: any}>}
 */
async function exchange(method, url, body, { login = authorization, signal, patience = usualPatience } = {}) {
  let response, text;
  try {
    response = await fetch(url, {
      method,
      body: JSON.stringify(body),
      // With X-Requested-With, a refused login does not make the browser open its own dialog.
      headers: { Authorization: login, "Content-Type": "application/json", "X-Requested-With": "fetch" },
      // Otherwise the browser holds a call back while an earlier one to the same address hangs.
      cache: "no-store",
      signal: AbortSignal.any([AbortSignal.timeout(patience), ...(signal ? [signal] : [])]),
    });
    text = await response.text();
  } catch {
    throw new NoAnswer();
  }
  const { status } = response;
  const isJSON = text && response.headers.get("Content-Type")?.startsWith("application/json");
  // These are a proxy's words for a broker that it cannot reach.
  if (status === 502 || status === 504 || (status >= 500 && !isJSON)) throw new NoAnswer();
  // Exact parsing is slow. Only a long number, or one such as 3.0, among a user's arguments or properties needs it.
  const exact = /"(arguments|properties)":/.test(text) && /[:,[]-?(\d{16}|\d+\.0[,}\]])/.test(text);
  const reply = !isJSON ? {} : exact ? parseExactly(text) : JSON.parse(text);
  if (!response.ok) throw new Refusal(status, reply);
  return { status, reply };
}

/** @type {(...request: Parameters<typeof exchange>) => Promise<any>} */
export const call = async (...request) => (await exchange(...request)).reply;

/** @param {string} url */
export const get = (url) => call("GET", url, undefined, { signal: reads.signal });

/** Gives up every get that is under way. Those that hang would use up the few connections that a browser opens. */
export function abandonReads() {
  reads.abort();
  reads = new AbortController();
}

/**
 * A get that fails soon if the broker hangs.
 * @param {string} url
 * @param {AbortSignal} [signal]
 */
export const probe = (url, signal) => call("GET", url, undefined, { signal, patience: shortPatience });

/**
 * Makes a queue or an exchange. The API takes one that exists for a success, even with other arguments, and this does not.
 * @param {string} url
 * @param {unknown} definition
 */
export async function declare(url, definition) {
  if ((await exchange("PUT", url, definition)).status === 201) return;
  const { managed_by: manager } = await get(url + "?columns=managed_by");
  throw new Error(`One of that name exists already, and nothing was changed.${manager ? ` It is managed by ${manager}: edit that resource.` : ""}`);
}

/**
 * @param {string} username
 * @param {string} password
 * @returns {Promise<User>}
 */
export async function logIn(username, password) {
  authorization = "Basic " + btoa(String.fromCharCode(...new TextEncoder().encode(`${username}:${password}`)));
  const user = await probe(path`whoami`);
  sessionStorage.setItem("ticket", (await call("POST", path`warren/ticket`)).authorization);
  return user;
}

/**
 * Gives the user who was logged in before a reload, or the one that a proxy logs in. It fails unless the broker has answered.
 * @returns {Promise<User | undefined>}
 */
export const resumeLogin = () => probe(path`whoami`).catch((error) => {
  if (!(error instanceof Refusal && error.status === 401)) throw error;
  sessionStorage.removeItem("ticket");
});

/** A login that a proxy adds is not the page's to end. */
export const hasOwnLogin = () => authorization !== "";

/**
 * Ends the ticket, so that a copy is of no use, and starts the page afresh, so that nothing the user saw stays in it.
 * It fails, and the user stays logged in, unless the broker has answered.
 */
export async function logOut() {
  await call("DELETE", path`warren/ticket`, undefined, { login: sessionStorage.getItem("ticket") ?? "", patience: shortPatience }).catch((error) => {
    if (!(error instanceof Refusal && error.status === 401)) throw error;
  });
  for (const key of Object.keys(sessionStorage)) if (key !== "theme") sessionStorage.removeItem(key);
  history.replaceState(null, "", "#/");
  location.reload();
}

const listedQueueColumns = [
  "name", "type", "durable", "auto_delete", "exclusive", "arguments", "managed_by",
  "consumers", "messages_ready", "messages_unacknowledged", "messages_delayed", "messages_parked", "missing_dead_letter_exchange", "stream",
  "message_stats.publish_details", "message_stats.deliver_get_details",
];

/**
 * @param {string} vhost
 * @returns {Promise<import("./types.js").Queue[]>}
 */
export const listQueues = (vhost) => get(path`queues/${vhost}` + `?columns=${listedQueueColumns}`);

/**
 * @param {"queues" | "exchanges"} collection
 * @param {string} vhost
 */
export async function listNames(collection, vhost) {
  /** @type {{name: string}[]} */
  const objects = await get(path`${collection}/${vhost}` + "?columns=name");
  return objects.map((object) => object.name).filter(Boolean);
}
