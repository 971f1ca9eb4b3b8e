// Who changed what, and when.

import { draw, h } from "./dom.js";
import { Listing } from "./listing.js";
import { empty, heading, link, table } from "./parts.js";
import { moment } from "./words.js";

export function auditPage(root, { query }) {
  const list = new Listing({ page: "audit", operation: "audit_page", query, show });

  function results({ rows }) {
    if (!rows.length) return empty(list.wanted.search ? "Nothing matches" : "Nothing has been changed yet");
    return table(rows, (row) => row.number, {
      Time: (row) => h("time", moment(row.time, { year: "numeric" })),
      User: (row) => h("strong", row.user),
      Action: (row) => row.action,
      About: (row) => [
        h(row.flow ? "a" : "span", { href: row.flow && link("trace", row.flow) }, row.about),
        row.summary && h("p.muted", row.summary),
        row.changes && h("pre", row.changes),
      ],
    });
  }

  function show() {
    draw(root, heading("Audit trail", list.searchBox("Find a user, action or file")), list.results(results));
  }

  // Adding a user changes nothing that tells of movement.
  return () => list.update(true);
}
