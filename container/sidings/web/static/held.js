// The list of held messages, to retry or discard singly or together.

import { draw, h } from "./dom.js";
import { Listing } from "./listing.js";
import { actsAs, ask, look } from "./node.js";
import { action, badge, choose, empty, heading, link, notify, serviceName, table } from "./parts.js";
import { counted, inOwnWords, moment, number, some, without } from "./words.js";

const ENDINGS = {
  done: "done",
  sent: "sent on",
  waiting: "under way",
  held: "held again",
  failed: "failed",
  discarded: "discarded since",
  unknown: "not in the journal",
};

// These outlast the page, so that the operator can look at a message and come back. Each id has the version that was seen.
let chosen = new Map();
let chosenIn = "";
const names = new Map();
export let lastList = link("held");

export const confirmDiscard = (what, which) =>
  choose(
    `Discard ${what}?`,
    [
      which && h("p", h("strong", which)),
      h("p", "The content is deleted for good, and the audit trail records who discarded it."),
    ],
    ["Discard"],
    { kind: "danger" },
  );

function aboutSkipped(skipped) {
  const whys = new Set(skipped.map((each) => inOwnWords(each.why)));
  return skipped.length ? ` Skipped ${number(skipped.length)}: ${[...whys].join("; ")}.` : "";
}

export function heldPage(root, { query }) {
  const list = new Listing({ page: "held", operation: "failed_page", query, filters: ["endpoint"], show });
  let following = null;

  async function retry() {
    // Given as `ids`, the repeats among them would be let through.
    const { retried, skipped } = await ask("retry", { versions: Object.fromEntries(chosen) });
    chosen.clear();
    following = { retried, skipped };
  }

  /** Tells what the journal says of the last retry, until none of it is under way. */
  async function follow() {
    const retry = following;
    const byState = Map.groupBy(await look("outcomes", { ids: retry.retried }), (each) => each.state);
    if (retry !== following || !root.isConnected) return;
    const states = Object.keys(ENDINGS).filter((state) => byState.has(state));
    const endings = states.map((state) => `${number(byState.get(state).length)} ${ENDINGS[state]}`).join(", ");
    const text = `Retried ${counted(retry.retried.length, "message")}${endings && ": "}${endings}.`;
    const failed = retry.skipped.length > 0 || byState.has("held") || byState.has("failed");
    if (text !== retry.told) notify(text + aboutSkipped(retry.skipped), failed);
    retry.told = text;
    if (!byState.has("waiting")) following = null;
  }

  async function discard() {
    const [seen, { search, endpoint }] = [new Map(chosen), list.wanted];
    const known = [...seen.keys()].filter((id) => names.has(id)).map((id) => names.get(id));
    const among = [
      search && ` that match${seen.size === 1 ? "es" : ""} "${search}"`,
      endpoint && ` at ${endpoint}`,
    ].join("");
    if (!(await confirmDiscard(counted(seen.size, "message") + among, some(known, 10, seen.size)))) return;
    const { discarded, skipped } = await ask("discard", { versions: Object.fromEntries(seen) });
    notify(`Discarded ${counted(discarded.length, "message")}.${aboutSkipped(skipped)}`, skipped.length > 0);
    chosen.clear();
    following = null;
  }

  /** `versions` is a list of ids, each with its version. */
  function checkbox(versions, label) {
    const onchange = (event) => {
      for (const [id, version] of versions) event.target.checked ? chosen.set(id, version) : chosen.delete(id);
      show();
    };
    const checked = versions.every(([id]) => chosen.has(id));
    return h("input", { type: "checkbox", checked, "aria-label": label, onchange });
  }

  function results({ held, ids, versions }) {
    if (!ids.length) return empty("Nothing matches");
    const all = ids.map((id, index) => [id, versions[index]]);
    if (list.isCurrent) chosen = new Map(all.filter(([id, version]) => chosen.get(id) === version));
    for (const id of names.keys()) if (!chosen.has(id)) names.delete(id);
    for (const { id, file } of held) names.set(id, file ?? id);
    return [
      actsAs("operator") &&
        h(
          "div.toolbar.sticky",
          { "data-key": "toolbar" },
          h("label", checkbox(all), `Select all ${number(ids.length)}`),
          chosen.size > 0 &&
            h(
              "div.actions",
              h("span.muted", `${number(chosen.size)} selected`),
              action("Retry", retry, "primary"),
              action("Discard", discard, "danger"),
            ),
        ),
      table(held, (each) => each.id, {
        ...(actsAs("operator") && {
          "": (each) => checkbox([[each.id, each.version]], `Select ${each.file ?? each.id}`),
        }),
        Message: (each) => [
          h("a.name", { href: link("held", each.id) }, each.file ?? each.id),
          " ",
          each.needs_confirmation && badge("duplicate", "needs confirming"),
          each.blocks_later && badge("held", "blocks later ones"),
          h("p.muted", without(each.file, each.cause)),
        ],
        From: (each) => each.origin,
        At: (each) => h("span.muted", { title: each.endpoint }, serviceName(each.endpoint ?? "")),
        Since: (each) => h("time", moment(each.held_at)),
      }),
    ];
  }

  function show() {
    const { search, endpoint } = list.wanted;
    if (chosenIn !== (chosenIn = JSON.stringify([search, endpoint]))) chosen.clear();
    lastList = list.address;
    const places = Object.entries({ ...(endpoint && { [endpoint]: 0 }), ...list.found?.endpoints });
    if (!places.length && !search)
      return draw(
        root,
        heading("Held messages"),
        list.results(() => empty("Nothing is held", "A message that cannot be delivered waits here, with the reason.")),
      );
    const option = ([name, count]) =>
      h("option", { value: name, "data-key": name, selected: name === endpoint }, `${name} (${number(count)})`);
    draw(
      root,
      heading(
        "Held messages",
        list.searchBox("Find a file, site or cause"),
        h(
          "select",
          { "aria-label": "Endpoint", onchange: (event) => list.narrow({ endpoint: event.target.value }) },
          h("option", { value: "" }, "Every endpoint"),
          places.map(option),
        ),
      ),
      list.results(results),
    );
  }

  return async (_, moved) => {
    await list.update(moved);
    if (following && moved) await follow();
  };
}
