// What the other sites last said of themselves.

import { draw, h } from "./dom.js";
import { Listing } from "./listing.js";
import { badge, empty, heading, table } from "./parts.js";
import { age, number } from "./words.js";

export function sitesPage(root, { query }) {
  const list = new Listing({ page: "sites", operation: "sites_page", query, show });

  const results = ({ rows }) =>
    rows.length
      ? table(rows, (site) => site.name, {
          State: (site) => badge(site.state),
          Site: (site) => h("strong", site.name),
          Heard: (site) => (site.heard ? `${age(site.heard)} ago` : "never"),
          Waiting: (site) => site.heard && number(site.waiting),
          Held: (site) => site.heard && number(site.held),
          Down: (site) => site.down?.map((each) => h("div", each)),
          Version: (site) => h("span.muted", site.version),
        })
      : empty(list.wanted.search ? "Nothing matches" : "No other site has reported");

  function show() {
    draw(root, heading("Sites", list.searchBox("Find a site")), list.results(results));
  }

  // A report changes nothing that tells of movement.
  return () => list.update(true);
}
