// Where the user is. All of it is in the address, so that any view can be bookmarked or sent to a colleague.

/** @typedef {Record<string, string | undefined>} Parameters */

/** The view's name and its parameters. */
export function here() {
  const [, view, query] = /^#?\/?([^?]*)\??(.*)$/s.exec(location.hash) ?? [];
  return { view: view || "overview", parameters: /** @type {Parameters} */ (Object.fromEntries(new URLSearchParams(query))) };
}

/**
 * The address of a view, in the present vhost unless another is given.
 * @param {string} view
 * @param {Parameters} [parameters]
 */
export function address(view, parameters) {
  const given = Object.entries({ vhost: here().parameters.vhost, ...parameters }).filter(([, value]) => value !== undefined);
  const query = String(new URLSearchParams(/** @type {string[][]} */ (given)));
  return `#/${view}${query && "?"}${query}`;
}

/**
 * Notes a change within the view, without leaving it.
 * @param {Parameters} changes
 */
export function remember(changes) {
  const { view, parameters } = here();
  history.replaceState(history.state, "", address(view, { ...parameters, ...changes }));
}

/**
 * Notes whose the address is. One that another user has left in this tab is dropped; one that was typed or sent is kept.
 * @param {string} user
 */
export function claimAddress(user) {
  history.replaceState({ user }, "", (history.state?.user ?? user) === user ? undefined : "#/");
}
