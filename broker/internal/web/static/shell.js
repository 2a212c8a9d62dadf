// The frame around every view: navigation, alarms, and the one timer that keeps what is shown current.

import { Refusal, forgetLogin, get, hasOwnLogin, logOut, path } from "./api.js";
import { address, here, remember } from "./place.js";
import { h, patch } from "./ui/dom.js";
import { announce, toasts } from "./ui/dialog.js";
import { button, empty, muted, notice } from "./ui/parts.js";
import { bindingsView } from "./views/bindings.js";
import { connectionsView, consumersView } from "./views/clients.js";
import { exchangeView, exchangesView } from "./views/exchanges.js";
import { overviewView, sampleBroker } from "./views/overview.js";
import { queueView, queuesView } from "./views/queues.js";
import { shovelsView } from "./views/shovels.js";
import { topologyView } from "./topology/view.js";

/** @import {User, Vhost, View} from "./types.js" */
/** @typedef {{user: User, vhost: string, parameters: import("./place.js").Parameters}} Context */

const refreshInterval = 2000;
// A slow refresh is followed by a rest this many times as long, so that an open page never weighs on a broker.
const restFactor = 5;

const sections = ["Overview", "Topology", "Queues", "Exchanges", "Bindings", "Connections", "Consumers", "Shovels"];

/** @type {Map<string, (context: Context) => View>} */
const views = new Map(Object.entries({
  overview: overviewView, topology: topologyView, queues: queuesView, queue: queueView, exchanges: exchangesView,
  exchange: exchangeView, bindings: bindingsView, connections: connectionsView, consumers: consumersView,
  shovels: shovelsView,
}));

/** @param {User} user */
export function startShell(user) {
  new Shell(user).open();
}

class Shell {
  header = h("header");
  banners = h("div", { class: "banners", role: "alert" });
  main = h("main", { tabindex: -1 });
  /** @type {Vhost[]} */
  vhosts = [];
  /** @type {View | undefined} */
  view;
  timer = 0;
  /** Counts refreshes, so that one that was overtaken can tell. */
  round = 0;

  /** @param {User} user */
  constructor(user) {
    this.user = user;
    document.body.replaceChildren(button("Skip to content", () => this.main.focus(), "skip"), this.header, this.banners, this.main, toasts);
    addEventListener("hashchange", () => this.open());
    addEventListener("broker-changed", () => this.refresh());
    addEventListener("keydown", focusSearch);
    document.addEventListener("visibilitychange", () => this.refresh());
  }

  open() {
    this.view = undefined;
    this.refresh();
  }

  async refresh() {
    clearTimeout(this.timer);
    if (document.hidden) return;
    const round = ++this.round;
    const started = performance.now();
    const [alarm, view] = await Promise.allSettled([checkAlarms(), this.refreshView(), sampleBroker()]);
    if (round !== this.round) return;
    const failure = view.status === "rejected" ? view.reason : undefined;
    if (failure instanceof Refusal && failure.ofLogin) return forgetLogin();
    this.drawHeader();
    this.main.classList.toggle("stale", Boolean(failure));
    const vhost = this.vhosts.find(({ name }) => name === here().parameters.vhost);
    const raised = alarm.status === "fulfilled" && alarm.value;
    patch(this.banners,
      raised && notice("bad", h("strong", {}, "Alarm: "), raised),
      !raised && vhost?.blocked_reason && notice("bad", h("strong", {}, "This vhost's publishers are blocked: "), vhost.blocked_reason, ". Consume or purge that vhost's messages."),
      failure && notice("warn", describeFailure(failure)));
    const rest = failure ? 0 : restFactor * (performance.now() - started);
    this.timer = setTimeout(() => this.refresh(), Math.max(refreshInterval, rest));
  }

  async refreshView() {
    this.vhosts = await get(path`vhosts` + "?columns=name,blocked_reason");
    if (!this.view) {
      this.view = this.makeView();
      document.title = `${this.view.title} · Warren`;
      this.drawHeader();
      this.main.replaceChildren(this.view.element);
      this.main.focus({ preventScroll: true });
      scrollTo(0, 0);
    }
    await this.view.refresh();
  }

  /** @returns {View} */
  makeView() {
    const { view, parameters } = here();
    const vhost = parameters.vhost ?? (this.vhosts.find(({ name }) => name === "/") ?? this.vhosts[0])?.name;
    const make = views.get(view);
    if (!make || vhost === undefined) {
      const reason = make ? `${this.user.name} has no permissions in any vhost. Ask an administrator for some.` : "There is no such page.";
      return { title: "Nothing here", element: empty(reason), refresh: async () => {} };
    }
    remember({ vhost });
    return make({ user: this.user, vhost, parameters });
  }

  drawHeader() {
    const { view, parameters } = here();
    const current = sections.map((name) => name.toLowerCase()).find((name) => name.startsWith(view)) ?? "overview";
    const vhosts = new Set([...this.vhosts.map(({ name }) => name), ...(parameters.vhost ? [parameters.vhost] : [])]);
    const switchVhost = (/** @type {Event} */ event) =>
      location.assign(address(current, { vhost: /** @type {HTMLSelectElement} */ (event.target).value }));
    patch(this.header,
      h("span", { class: "brand" }, h("img", { src: "logo.svg", alt: "" }), "Warren"),
      h("nav", { "aria-label": "Sections" }, sections.map((name) =>
        h("a", { href: address(name.toLowerCase()), "aria-current": name.toLowerCase() === current && "page" }, name))),
      h("label", { class: "inline" }, "Vhost", h("select", { name: "vhost", onchange: switchVhost },
        [...vhosts].map((name) => h("option", { value: name, selected: name === parameters.vhost }, name)))),
      button("Theme", switchTheme, "quiet"),
      hasOwnLogin() ? button(`Log out ${this.user.name}`, tryToLogOut, "quiet") : muted(this.user.name));
  }
}

function tryToLogOut() {
  logOut().catch((error) => announce(notice("bad", `You are still logged in. ${error.message} Try again, or close this tab.`)));
}

/** Says why publishers are blocked, if they are. Every user may ask this health check. */
async function checkAlarms() {
  try {
    await get(path`health/checks/alarms`);
  } catch (error) {
    if (error instanceof Refusal && error.status === 503 && !error.code) return error.message;
  }
  return "";
}

/** @param {Error} error */
function describeFailure(error) {
  if (!(error instanceof Refusal)) return error.message;
  return error.status === 404 ? "This does not exist. It may have been deleted." : `The broker refused: ${error.message}`;
}

function switchTheme() {
  const { dataset } = document.documentElement;
  const dark = dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  dataset.theme = dark ? "light" : "dark";
  sessionStorage.setItem("theme", dataset.theme);
}

/** @param {KeyboardEvent} event */
function focusSearch(event) {
  const search = document.querySelector("main input[type=search]");
  if (event.key === "/" && search instanceof HTMLElement && !document.activeElement?.closest("input, textarea, select, dialog")) {
    event.preventDefault();
    search.focus();
  }
}
