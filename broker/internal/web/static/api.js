// Calls to the management API, and the login that they carry.

import { parseExactly } from "./json.js";

/** @import {User} from "./types.js" */

const timeout = 30_000;

// The password stays in memory. For a reload, the tab keeps a ticket that the broker gave for it.
let authorization = sessionStorage.getItem("ticket") ?? "";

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
  }

  /** The API spells its refusal of a login with a z, and that of a permission with an s. */
  get ofLogin() {
    return this.code === "not_authorized";
  }
}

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

/**
 * @param {string} method
 * @param {string} url
 * @param {unknown} [body]
 * @param {string} [login]
 * @returns {Promise<any>}
 */
export async function call(method, url, body, login = authorization) {
  const response = await fetch(url, {
    method,
    body: JSON.stringify(body),
    // With X-Requested-With, a refused login does not make the browser open its own dialog.
    headers: { Authorization: login, "Content-Type": "application/json", "X-Requested-With": "fetch" },
    signal: AbortSignal.timeout(timeout),
  }).catch(() => {
    throw new Error("The broker does not answer.");
  });
  const text = await response.text();
  const isJSON = text && response.headers.get("Content-Type")?.startsWith("application/json");
  // Exact parsing is slow. Only a long number among a user's arguments or properties needs it.
  const exact = /"(arguments|properties)":/.test(text) && /[:,[]-?\d{16}/.test(text);
  const reply = !isJSON ? {} : exact ? parseExactly(text) : JSON.parse(text);
  if (!response.ok) throw new Refusal(response.status, reply);
  return reply;
}

/** @param {string} url */
export const get = (url) => call("GET", url);

/**
 * @param {string} username
 * @param {string} password
 * @returns {Promise<User>}
 */
export async function logIn(username, password) {
  authorization = "Basic " + btoa(String.fromCharCode(...new TextEncoder().encode(`${username}:${password}`)));
  const user = await get(path`whoami`);
  sessionStorage.setItem("ticket", (await call("POST", path`warren/ticket`)).authorization);
  return user;
}

/**
 * Gives the user who was logged in before a reload, if the login still holds, or the one that a proxy logs in.
 * @returns {Promise<User | undefined>}
 */
export async function resumeLogin() {
  return get(path`whoami`).catch(() => undefined);
}

/** A login that a proxy adds is not the page's to end. */
export const hasOwnLogin = () => authorization !== "";

/** Ends the ticket, so that a copy is of no use. It fails, and the user stays logged in, unless the broker has answered. */
export async function logOut() {
  const ticket = sessionStorage.getItem("ticket") ?? "";
  await call("DELETE", path`warren/ticket`, undefined, ticket).catch((error) => {
    if (!(error instanceof Refusal && error.status === 401)) throw error;
  });
  forgetLogin();
}

/** Starts the page afresh, so that nothing the user saw stays in it. */
export function forgetLogin() {
  sessionStorage.removeItem("ticket");
  location.reload();
}

const listedQueueColumns = [
  "name", "type", "durable", "auto_delete", "exclusive", "arguments", "policy", "effective_policy_definition", "managed_by",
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
