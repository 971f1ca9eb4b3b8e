// The files received, per site and day.

import { draw, h } from "./dom.js";
import { Listing } from "./listing.js";
import { badge, empty, heading, link, table } from "./parts.js";
import { clock, dayAfter, dayName, number, without } from "./words.js";

const BEST_FIRST = ["loaded", "sent", "discarded", "waiting", "absent", "unknown", "failed", "missing", "held"];
const NO_FILES = {
  future: "This day has not begun",
  current: "No file has come yet",
  past: "No files came on this day",
  unrecorded: "The node has no record of this day",
};

/** The states that occur, each with its number of rows. */
export const tally = (counts) => BEST_FIRST.filter((state) => counts[state]).map((state) => [state, counts[state]]);

function results({ rows, counts, period }) {
  if (!rows.length) return empty(tally(counts).length ? "Nothing matches" : NO_FILES[period]);
  return table(rows, (row) => `${row.site} ${row.flow}`, {
    State: (row) => badge(row.state),
    Site: (row) => h("strong", row.site),
    File: (row) => row.name && h("a", { href: link("trace", row.flow) }, row.name),
    Time: (row) => row.time && h("time", clock(row.time)),
    Outcome: (row) => row.summary && h("span.muted", without(row.name, row.summary)),
  });
}

export function filesPage(root, { query }) {
  const list = new Listing({ page: "files", operation: "files_page", query, filters: ["day", "state"], show });

  function show() {
    const { day, counts = {} } = list.found ?? {};
    const { search, state } = list.wanted;
    const dayLink = (text, day) => h("a.button", { href: link("files", { day, search }) }, text);
    const filter = ([name, count]) =>
      h(
        "button.filter",
        { "aria-pressed": String(name === state), onclick: () => list.narrow({ state: name }) },
        name || "All",
        " ",
        h("b", number(count)),
      );

    function onsubmit(event) {
      event.preventDefault();
      location.hash = link("files", { day: event.target.elements.day.value, search });
    }

    draw(
      root,
      heading(
        day ? `Files of ${dayName(day)}` : "Files",
        day ? [dayLink("Day before", dayAfter(day, -1)), dayLink("Day after", dayAfter(day, 1))] : dayLink("Today", ""),
        h(
          "form.actions",
          { onsubmit },
          h("input", { type: "date", name: "day", value: day, required: true, "aria-label": "Day" }),
          h("button", "Go"),
        ),
      ),
      h(
        "div.toolbar",
        { "data-key": "toolbar" },
        list.searchBox("Find a site, file or outcome"),
        h("div.actions", [["", Object.values(counts).reduce((a, b) => a + b, 0)], ...tally(counts)].map(filter)),
      ),
      list.results(results),
    );
  }

  return (_, moved) => list.update(moved);
}
