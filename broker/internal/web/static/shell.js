// The frame around every view: navigation, alarms, and the word on whether what is shown is current.

import { NoAnswer, Refusal, abandonReads, hasOwnLogin, logOut, path, probe } from "./api.js";
import { address, claimAddress, here, remember } from "./place.js";
import { Refresher } from "./refresher.js";
import { h, patch } from "./ui/dom.js";
import { announce, toasts } from "./ui/dialog.js";
import { clockTime, duration, visible } from "./ui/format.js";
import { button, empty, muted, notice } from "./ui/parts.js";
import { bindingsView } from "./views/bindings.js";
import { connectionsView } from "./views/connections.js";
import { consumersView } from "./views/consumers.js";
import { exchangeView, exchangesView } from "./views/exchanges.js";
import { overviewView } from "./views/overview.js";
import { queueView } from "./views/queue.js";
import { queuesView } from "./views/queues.js";
import { shovelsView } from "./views/shovels.js";
import { topologyView } from "./topology/view.js";

/** @import {User, Vhost, View} from "./types.js" */
/** @typedef {{user: User, vhost: string, parameters: import("./place.js").Parameters}} Context */

const ageInterval = 250;

const sections = ["Overview", "Topology", "Queues", "Exchanges", "Bindings", "Connections", "Consumers", "Shovels"];

/** @type {Map<string, (context: Context) => View>} */
const views = new Map(Object.entries({
  overview: overviewView, topology: topologyView, queues: queuesView, queue: queueView, exchanges: exchangesView,
  exchange: exchangeView, bindings: bindingsView, connections: connectionsView, consumers: consumersView,
  shovels: shovelsView,
}));

/** @param {User} user */
export function startShell(user) {
  const shell = new Shell(user);
  shell.open();
  shell.pulse.start();
}

class Shell {
  nav = h("nav", { "aria-label": "Sections" });
  vhostChoice = h("select", { name: "vhost", onchange: (event) => location.assign(address(currentSection(), { vhost: event.target.value })) });
  age = h("span", { class: "age muted" });
  banners = h("div", { class: "banners", role: "alert" });
  main = h("main", { tabindex: -1 });
  /** @type {Vhost[] | undefined} */
  vhosts;
  alarm = "";
  /** Asks for the alarms and the vhosts. It is apart from the view, so that a slow view cannot hide an alarm. */
  pulse = new Refresher(() => this.takePulse(), () => this.pulseTaken());
  wasLost = false;
  /** @type {Refresher | undefined} */
  view;

  /** @param {User} user */
  constructor(user) {
    this.user = user;
    const header = h("header", {},
      h("span", { class: "brand" }, h("img", { src: "logo.svg", alt: "" }), "Warren"), this.nav, this.age,
      h("label", { class: "inline" }, "Vhost", this.vhostChoice), button("Theme", switchTheme, "quiet"),
      hasOwnLogin() ? button(`Log out ${visible(user.name)}`, tryToLogOut, "quiet") : muted(visible(user.name)));
    document.body.replaceChildren(button("Skip to content", () => this.main.focus(), "skip"), header, this.banners, this.main, toasts);
    const refresh = () => [this.pulse, this.view].forEach((refresher) => refresher?.start());
    addEventListener("hashchange", () => this.open());
    addEventListener("broker-changed", refresh);
    addEventListener("keydown", focusSearch);
    document.addEventListener("visibilitychange", refresh);
    setInterval(() => this.drawState(), ageInterval);
  }

  async takePulse() {
    [this.vhosts, this.alarm] = await Promise.all([probe(path`vhosts` + "?columns=name,blocked_reason,permitted"), checkAlarms()]);
  }

  pulseTaken() {
    const { failure } = this.pulse;
    if (failure instanceof Refusal && failure.ofLogin) return location.reload(); // which asks for the login
    if (failure) this.view?.stop(); // so that the pulse does not wait for one of the browser's connections
    if (failure || this.wasLost) abandonReads();
    if (!failure) {
      if (!this.view) this.open();
      else if (this.wasLost) this.view.start();
      dispatchEvent(new Event("broker-answered"));
    }
    this.wasLost = Boolean(failure);
    this.drawNavigation();
    this.drawState();
  }

  /** The old view goes at once, whether or not the broker answers. */
  open() {
    claimAddress(this.user.name);
    this.view?.stop();
    abandonReads();
    const view = this.makeView();
    document.title = view ? `${view.title} · Warren` : "Warren";
    this.main.replaceChildren(view?.element ?? "");
    this.main.focus({ preventScroll: true });
    scrollTo(0, 0);
    this.view = view && new Refresher(async () => view.refresh(), () => this.drawState());
    this.view?.start();
    this.drawNavigation();
    this.drawState();
  }

  /** @returns {View | undefined} Nothing while it is not known which vhost to show. */
  makeView() {
    const { view, parameters } = here();
    if (parameters.vhost === undefined && !this.vhosts) return undefined;
    const own = this.vhosts?.filter(({ permitted }) => permitted) ?? [];
    const vhost = parameters.vhost ?? (own.find(({ name }) => name === "/") ?? own[0] ?? this.vhosts?.[0])?.name;
    const make = views.get(view);
    if (!make || vhost === undefined) {
      const reason = make ? `${this.user.name} has no permissions in any vhost. Ask an administrator for some.` : "There is no such page.";
      return { title: "Nothing here", element: empty(reason), refresh: async () => {} };
    }
    remember({ vhost });
    return make({ user: this.user, vhost, parameters });
  }

  drawNavigation() {
    const chosen = here().parameters.vhost;
    const vhosts = new Set([...(this.vhosts ?? []).map(({ name }) => name), ...(chosen ? [chosen] : [])]);
    patch(this.nav, sections.map((name) =>
      h("a", { href: address(name.toLowerCase()), "aria-current": name.toLowerCase() === currentSection() && "page" }, name)));
    patch(this.vhostChoice, [...vhosts].map((name) => h("option", { value: name, selected: name === chosen }, visible(name))));
  }

  drawState() {
    const { pulse, view } = this;
    const failure = pulse.failure ?? view?.failure;
    const stale = Boolean(failure) || pulse.isOverdue || Boolean(view?.isOverdue);
    const shownAt = view?.succeededAt && Math.min(view.succeededAt, pulse.succeededAt ?? Infinity);
    const age = shownAt ? duration(Date.now() - shownAt) : "";
    const blocked = this.vhosts?.find(({ name }) => name === here().parameters.vhost)?.blocked_reason;
    this.main.classList.toggle("stale", stale);
    patch(this.age, age && `Updated ${age} ago`);
    patch(this.banners,
      stale && notice("warn", describeFailure(failure), " ",
        // A screen reader would say the age again each second.
        shownAt ? ["What is shown is from ", clockTime(shownAt), h("span", { "aria-hidden": "true" }, `, ${age} ago`), "."] : "There is nothing to show yet."),
      this.alarm && notice("bad", h("strong", {}, "Alarm: "), this.alarm),
      !this.alarm && blocked && notice("bad", h("strong", {}, "This vhost's publishers are blocked: "), blocked, ". Consume or purge that vhost's messages."));
  }
}

const currentSection = () => sections.map((name) => name.toLowerCase()).find((name) => name.startsWith(here().view)) ?? "overview";

function tryToLogOut() {
  logOut().catch((error) => announce(notice("bad", `You are still logged in. ${error.message} Try again, or close this tab.`)));
}

/** Says why publishers are blocked, if they are. Every user may ask this health check. */
async function checkAlarms() {
  try {
    await probe(path`health/checks/alarms`);
    return "";
  } catch (error) {
    if (error instanceof Refusal && error.status === 503 && !error.code) return error.message;
    throw error;
  }
}

/** @param {Error | undefined} error There is none while a call is only overdue. */
function describeFailure(error) {
  if (!error || error instanceof NoAnswer) return "The broker does not answer.";
  if (!(error instanceof Refusal)) return error.message;
  if (error.code === "unavailable") return `The broker is out of service: ${error.message}.`;
  return error.status === 404 ? "This does not exist. It may have been deleted." : `The broker refused: ${error.message}.`;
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
