import { Refusal, logIn } from "../api.js";
import { h, patch } from "../ui/dom.js";
import { field, input } from "../ui/form.js";
import { notice } from "../ui/parts.js";

/**
 * Shows the form until the broker accepts a login.
 * @returns {Promise<import("../types.js").User>}
 */
export function askForLogin() {
  const username = input("username", { required: true, autocomplete: "username" });
  const password = input("password", { type: "password", autocomplete: "current-password" });
  const problem = h("div", { role: "alert" });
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
      h("h1", { class: "brand" }, h("img", { src: "logo.svg", alt: "" }), "Warren"),
      field("Username", username), field("Password", password), problem,
      h("button", { class: "primary" }, "Log in"))));
    username.focus();
  });
}
