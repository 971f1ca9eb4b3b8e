// What happened to a file or a message, step by step.

import { draw, h } from "./dom.js";
import { Listing } from "./listing.js";
import { actsAs } from "./node.js";
import { badge, breakable, empty, heading, link, toneOf } from "./parts.js";
import { clock, duration, inOwnWords, moment, number } from "./words.js";

const OPEN_ENDS_SHOWN = 20;

export function timeline({ flow, subject, origin, steps, has_more_steps, open }) {
  const step = ({ time, endpoint, outcome, summary, changes, seconds, user }, index) => {
    const before = steps[index - 1]?.time;
    const isSameDay = before && new Date(before).toDateString() === new Date(time).toDateString();
    return h(
      "li",
      { class: toneOf(outcome) },
      h(
        "div.when",
        h("time", isSameDay ? clock(time) : moment(time)),
        before && h("span.muted", `+${duration((Date.parse(time) - Date.parse(before)) / 1000)}`),
      ),
      h(
        "div.what",
        badge(outcome),
        " ",
        user ? ["by ", h("strong", user)] : h("strong", breakable(endpoint)),
        seconds > 0 && h("span.muted", ` took ${duration(seconds)}`),
        summary && h("p", inOwnWords(summary)),
        changes && h("pre", changes),
      ),
    );
  };
  const end = ({ id, state, target }) =>
    h(
      "li",
      { class: toneOf(state), "data-key": id },
      h("div.when", "Now"),
      h(
        "div.what",
        badge(state),
        " ",
        state === "held"
          ? h(
              "a.name",
              { href: link("held", id) },
              actsAs("operator") ? "Open it to correct, retry or discard" : "Open it",
            )
          : `for ${target}`,
      ),
    );
  return h(
    "section.card",
    { "data-key": flow },
    h("h2", subject ? `${subject} from ${origin}` : "Flow"),
    h("p.muted", h("code", flow)),
    h("ol.timeline", steps.map(step), open.slice(0, OPEN_ENDS_SHOWN).map(end)),
    has_more_steps && h("p.muted", `These are its first ${number(steps.length)} steps.`),
    open.length > OPEN_ENDS_SHOWN &&
      h("p.muted", `And ${number(open.length - OPEN_ENDS_SHOWN)} more that wait or are held.`),
  );
}

export function tracePage(root, { name, query }) {
  if (name) query.set("search", name);
  const list = new Listing({ page: "trace", operation: "trace_page", query, size: 20, show });

  function results({ rows }) {
    const { search } = list.wanted;
    if (rows.length) return rows.map(timeline);
    return search.trim()
      ? empty("Nothing found", `The journal has nothing on "${search}".`)
      : empty("Follow a file or a message", "Give words of a file's name or site, or the start of an id.");
  }

  function show() {
    draw(root, heading("Trace", list.searchBox("Find a file, site or id")), list.results(results));
  }

  return (_, moved) => list.update(moved);
}
