// Repeats a call to the broker, and knows whether what it last gave is still current.

const interval = 2000;
// A refresh that is this late counts as overdue.
const grace = 2000;
// Slow refreshes are followed by a rest this many times as long, so that an open page never weighs on a broker.
const restFactor = 5;
const longestRest = 15_000;

export class Refresher {
  /** @type {number | undefined} When the last refresh succeeded. */
  succeededAt;
  /** @type {Error | undefined} Why the last one failed. */
  failure;
  #dueAt = Date.now();
  #tookBefore = 0;
  #timer = 0;
  /** Counts refreshes, so that one that was overtaken can tell. */
  #round = 0;
  #refresh; #ended;

  /**
   * @param {() => Promise<void>} refresh
   * @param {() => void} ended Called after each.
   */
  constructor(refresh, ended) {
    this.#refresh = refresh;
    this.#ended = ended;
  }

  get isOverdue() {
    return Date.now() > this.#dueAt + grace;
  }

  /** Refreshes at once, and from then on. In a hidden tab it stops instead. */
  async start() {
    this.stop();
    if (document.hidden) return;
    const [round, began] = [this.#round, Date.now()];
    const failure = await this.#refresh().then(() => undefined, (error) => error);
    if (round !== this.#round) return;
    const took = failure ? 0 : Date.now() - began;
    // It takes two slow ones in a row, or the page would rest just when a broker comes out of a stall.
    const rest = Math.max(interval, Math.min(restFactor * took, restFactor * this.#tookBefore, longestRest));
    [this.failure, this.#tookBefore] = [failure, took];
    if (!failure) [this.succeededAt, this.#dueAt] = [Date.now(), Date.now() + rest];
    this.#timer = setTimeout(() => this.start(), failure ? interval / 2 : rest);
    this.#ended();
  }

  stop() {
    clearTimeout(this.#timer);
    this.#round++;
  }
}
