import { Refusal, hasOwnLogin, logIn, resumeLogin } from "../api.js";
import { h, patch } from "../ui/dom.js";
import { field, input } from "../ui/form.js";
import { notice } from "../ui/parts.js";

const retryTime = 1000;

const brand = () => h("h1", { class: "brand" }, h("img", { src: "logo.svg", alt: "" }), "Warren");

/** Waits until the broker says whether the last login still holds. If it does not, it asks for one. */
export async function findUser() {
  for (;;) {
    try {
      return (await resumeLogin()) ?? askForLogin();
    } catch {
      patch(document.body, h("main", { class: "login" }, h("div", { class: "card", role: "alert" }, brand(),
        notice("warn", "The broker does not answer. This page goes on by itself when it is back."))));
      await new Promise((resolve) => setTimeout(resolve, retryTime));
    }
  }
}

/**
 * Shows the form until the broker accepts a login.
 * @returns {Promise<import("../types.js").User>}
 */
function askForLogin() {
  const username = input("username", { required: true, autocomplete: "username" });
  const password = input("password", { type: "password", autocomplete: "current-password" });
  const problem = h("div", { role: "alert" }, hasOwnLogin() && notice("warn", "Your login has ended, as it does with a restart or a failover, or after 12 hours."));
  return new Promise((resolve) => {
    /** @param {SubmitEvent} event */
    const onsubmit = (event) => {
      event.preventDefault();
      logIn(username.value, password.value).then(resolve, (error) => {
        const wrong = error instanceof Refusal && error.ofLogin;
        patch(problem, notice("bad", wrong ? "The broker does not accept that username and password. Its log says why." : error.message));
        password.select();
      });
    };
    document.body.replaceChildren(h("main", { class: "login" }, h("form", { class: "card", onsubmit },
      brand(), field("Username", username), field("Password", password), problem,
      h("button", { class: "primary" }, "Log in"))));
    username.focus();
  });
}
