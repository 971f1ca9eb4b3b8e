// What every list has: one search, filters and pages. They are kept in the address, so that Back and a link keep them.

import { h } from "./dom.js";
import { look } from "./node.js";
import { link, refresh } from "./parts.js";
import { number } from "./words.js";

export class Listing {
  #page;
  #operation;
  #size;
  #show;
  #foundFor;
  /** The node's last answer. */
  found = null;
  /** Why the node refused what is wanted, such as a day that does not exist. */
  problem = "";

  /** `filters` names the arguments of the `operation` beside `search`. `show` draws the page. */
  constructor({ page, operation, query, filters = [], size = 50, show }) {
    [this.#page, this.#operation, this.#size, this.#show] = [page, operation, size, show];
    this.wanted = Object.fromEntries(["search", ...filters].map((name) => [name, query.get(name) ?? ""]));
    this.wanted.offset = Math.min(Math.max(parseInt(query.get("offset")) || 0, 0), 2 ** 31);
  }

  get address() {
    return link(this.#page, Object.fromEntries(Object.entries(this.wanted).filter(([, value]) => value)));
  }

  /** While it is not, what is shown answers an earlier search, and nothing may be done to it. */
  get isCurrent() {
    return this.#foundFor === this.address;
  }

  narrow(change) {
    Object.assign(this.wanted, { offset: 0 }, change);
    history.replaceState(null, "", this.address);
    this.#show();
    refresh();
  }

  /** Asks the node if anything has `moved`, and draws the page. */
  async update(moved) {
    if (moved || !this.isCurrent) {
      const { address } = this;
      const { found = null, problem = "" } = await this.#fetch();
      if (address !== this.address) return;
      Object.assign(this, { found, problem });
      this.#foundFor = address;
      const last = Math.max(Math.ceil(found?.total / this.#size) - 1, 0) * this.#size;
      // The list has shrunk. An operator who has left the page meanwhile keeps the address that they went to.
      if (this.wanted.offset > last && location.hash.startsWith(`#/${this.#page}?`))
        return this.narrow({ offset: last });
    }
    this.#show();
  }

  searchBox(label) {
    const oninput = (event) => this.narrow({ search: event.target.value.toWellFormed() });
    const value = this.wanted.search;
    return h("input", { type: "search", placeholder: label, "aria-label": label, value, oninput });
  }

  /** `drawn` makes the results from what was found. */
  results(drawn) {
    return h(
      "div.results",
      { "data-key": "results", inert: !this.isCurrent },
      this.found ? [drawn(this.found), this.#pager()] : this.problem && h("p.card.problem", this.problem),
    );
  }

  async #fetch() {
    try {
      return { found: await look(this.#operation, { ...this.wanted, limit: this.#size }) };
    } catch (error) {
      if (error.status !== 400) throw error;
      return { problem: error.message };
    }
  }

  #pager() {
    const [{ offset }, { total }] = [this.wanted, this.found];
    const end = Math.min(offset + this.#size, total);
    const turn = (text, by, disabled) => {
      const onclick = () => {
        document.querySelector("main").focus({ preventScroll: true });
        scrollTo(0, 0);
        this.narrow({ offset: Math.max(offset + by, 0) });
      };
      return h("button", { disabled, onclick }, text);
    };
    return (
      (total > this.#size || offset > 0) &&
      h(
        "div.pager",
        { "data-key": "pager" },
        this.isCurrent && h("span", `${number(offset + 1)} to ${number(end)} of ${number(total)}`),
        turn("Previous", -this.#size, offset === 0),
        turn("Next", this.#size, end >= total),
      )
    );
  }
}
