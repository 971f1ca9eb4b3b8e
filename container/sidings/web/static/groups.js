// The open collections, sequences and aggregates.

import { draw, h } from "./dom.js";
import { Listing } from "./listing.js";
import { actsAs, ask } from "./node.js";
import { action, breakable, choose, empty, heading, link, notify, table } from "./parts.js";
import { age, counted, moment, number, some } from "./words.js";

async function close({ endpoint, group, version, messages, waits_for, if_closed }) {
  const body = [h("p", `It has had ${counted(messages, "message")}, and waits for ${waits_for}.`), h("p", if_closed)];
  if (!(await choose(`Close ${group} now?`, body, ["Close it"], { kind: "danger" }))) return;
  const [{ result }] = await ask("administer", { operation: "close_group", endpoint, arguments: { group, version } });
  notify(`${result.closed ? "Closed" : "Did not close"} ${group}: ${result.outcome}.`, !result.closed);
}

export function groupsPage(root, { query }) {
  const list = new Listing({ page: "groups", operation: "groups_page", query, show });

  function rowsOrNone({ rows, unseen }) {
    if (rows.length)
      return table(rows, (row) => `${row.endpoint} ${row.version}`, {
        Group: (row) => h("strong", row.group),
        Endpoint: (row) => h("span.muted", breakable(row.endpoint)),
        Messages: (row) => number(row.messages),
        "Waits for": (row) => row.waits_for,
        "Open for": (row) => age(row.opened),
        Due: (row) => row.due && h("time", moment(row.due)),
        "": (row) => actsAs("operator") && action("Close", () => close(row)),
      });
    if (list.wanted.search) return empty("Nothing matches");
    const about = "Collections, sequences and aggregates show here while they wait for more messages.";
    return !unseen.length && empty("No group is open", about);
  }

  function show() {
    const results = (found) => [
      found.unseen.length > 0 &&
        h(
          "p.card",
          `The groups of ${some(found.unseen)} are kept, but cannot be shown until it runs. `,
          h("a", { href: link("assemblies") }, "Assemblies"),
        ),
      rowsOrNone(found),
    ];
    draw(root, heading("Open groups", list.searchBox("Find a group")), list.results(results));
  }

  return (_, moved) => list.update(moved || list.found?.unseen.length > 0);
}
