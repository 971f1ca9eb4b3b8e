// Says whether all is well and, if not, what needs an operator.

import { diagram } from "./diagram.js";
import { draw, h } from "./dom.js";
import { tally } from "./files.js";
import { actsAs, look } from "./node.js";
import { badge, empty, link } from "./parts.js";
import { age, counted, dayAfter, dayName, inOwnWords, number, secondsSince, some, without } from "./words.js";

const REPLAY_MISSING = " Load what is missing with: sidings replay --missing";
const HELD_SHOWN = 3;
const TROUBLES_SHOWN = 12;
const ABSENT_SHOWN = 5;

const siteIs = (state, site) => Boolean(state === "down" ? site.down.length : site[state]);

/** A day has the first of its absent sites as its `rows`. */
const absentOn = (day) =>
  some(
    day.rows.map((row) => row.site),
    ABSENT_SHOWN,
    day.total,
  );

/** Each is a state, a sentence, its detail, and where to go. */
function* troubles(status, held, [, previous]) {
  for (const text of [...status.problems, ...(status.link?.problems ?? [])]) {
    if (text.endsWith(REPLAY_MISSING))
      yield ["missing", text.replace(REPLAY_MISSING, ""), "", link("replay", { missing: 1 })];
    else yield ["failed", inOwnWords(text)];
  }
  if (status.link?.down) yield ["down", "The link between sites is down", status.link.down];
  for (const { name, failure } of status.assemblies) {
    if (failure) yield ["failed", `${name} cannot run`, inOwnWords(failure), link("assemblies")];
  }
  for (const { name, down } of status.endpoints) {
    if (down) yield ["down", `${name} has been down for ${age(down.since)}`, down.reason];
  }
  for (const { id, file, endpoint, cause } of held) {
    yield ["held", file ?? `A message for ${endpoint}`, without(file, cause), link("held", id)];
  }
  if (status.held > held.length) yield ["held", `${number(status.held - held.length)} more`, "", link("held")];
  if (previous?.total) {
    const sentence = `Nothing loaded from ${counted(previous.total, "site")} on ${dayName(previous.day)}`;
    yield ["absent", sentence, absentOn(previous), link("files", { day: previous.day, state: "absent" })];
  }
  for (const state of ["silent", "down", "held"]) {
    const names = (status.sites ?? []).filter((each) => siteIs(state, each)).map((each) => each.name);
    const what = state === "silent" ? "not heard from" : `with something ${state}`;
    if (names.length) yield [state, `${counted(names.length, "site")} ${what}`, some(names), link("sites")];
  }
  for (const { name, warnings, paused, waiting, untaken } of status.endpoints) {
    for (const warning of warnings) yield ["warning", name, warning];
    const counts = [waiting && `${number(waiting)} waiting`, untaken && `${number(untaken)} not taken in`];
    const detail = counts.filter(Boolean).join(", ");
    if (paused) yield ["paused", `${name} is paused`, detail];
    else if (untaken) yield ["stopped", `${name} is stopped`, detail];
  }
  for (const { name, state, failure, units } of status.assemblies) {
    const idle =
      state === "Started" ? units.filter((each) => each.state !== state).map((each) => `${name}/${each.name}`) : [name];
    if (idle.length && !failure) yield ["stopped", `${some(idle)} is not started`, "", link("assemblies")];
  }
  for (const { target, waiting, oldest, reason } of status.unprovided) {
    // What leaves over a working link is here for a moment only.
    if (status.link && secondsSince(oldest) < 60) continue;
    yield ["waiting", `${number(waiting)} waiting for ${target}, up to ${age(oldest)}`, reason];
  }
  for (const { name, waiting, oldest, is_read } of status.queues) {
    const sentence = `${number(waiting)} waiting on the queue ${name}, up to ${age(oldest)}`;
    if (!is_read) yield ["waiting", sentence, "Nothing that runs here reads it."];
  }
}

function verdict(status, found, [current]) {
  const states = [...new Set(found.map(([state]) => state))];
  if (found.length) {
    const isGrave = states.some((state) => ["failed", "down", "held"].includes(state));
    const title =
      states.join() === "held" && status.held
        ? `${counted(status.held, "message")} ${status.held === 1 ? "is" : "are"} held`
        : "Needs attention";
    return [isGrave ? "bad" : "warn", title];
  }
  if (!status.assemblies.length) return ["plain", "Nothing is deployed"];
  if (current?.total) return ["busy", `${counted(current.total, "site")} yet to send`, "Nothing is down or held."];
  const waiting = status.queues.reduce((sum, queue) => sum + queue.waiting, status.waiting);
  if (waiting) return ["busy", `${counted(waiting, "message")} under way`, "Nothing is down or held."];
  return ["good", "All is well", "Nothing is down, held or waiting."];
}

function summary(status, held, days) {
  const found = [...troubles(status, held, days)];
  const [tone, title, detail] = verdict(status, found, days);
  const [current] = days;
  const awaited = current?.total > 0 && [
    "awaited",
    `${counted(current.total, "site")} yet to send today`,
    absentOn(current),
    link("files", { day: current.day, state: "absent" }),
  ];
  const row = ([state, sentence, detail, href]) =>
    h(
      "li",
      { "data-key": href ?? sentence },
      badge(state),
      h("div", h(href ? "a" : "strong", { href }, sentence), detail && h("p", detail)),
    );
  return h(
    "section.card.verdict",
    { class: tone, "data-key": "verdict" },
    h(
      "div.headline",
      h("h1", title),
      detail && h("p", detail),
      h("span.muted", `Running for ${age(status.node.since)}`),
    ),
    (found.length > 0 || awaited) &&
      h(
        "ul",
        found.slice(0, TROUBLES_SHOWN).map(row),
        found.length > TROUBLES_SHOWN && h("li.muted", `And ${number(found.length - TROUBLES_SHOWN)} more.`),
        awaited && row(awaited),
      ),
  );
}

function dayCard(day, index) {
  const counts = tally(day.counts);
  const files = counts.reduce((sum, [state, count]) => sum + (state === "absent" ? 0 : count), 0);
  const words = (state, count) =>
    state === "absent" ? `${counted(count, "site")} ${index ? "absent" : "yet to send"}` : `${number(count)} ${state}`;
  return h(
    "section.card.day",
    h("h2", h("a", { href: link("files", { day: day.day }) }, dayName(day.day))),
    h("p.muted", files ? `${counted(files, "file")} from ${counted(day.senders, "site")}` : "No files"),
    h(
      "div.bar",
      counts.map(([state, count]) => h("span", { class: state, style: { flexGrow: count } })),
    ),
    h(
      "p.legend",
      counts.map(([state, count]) =>
        h("a", { class: state, href: link("files", { day: day.day, state }) }, words(state, count)),
      ),
    ),
  );
}

/** This business day and the one before. A wrong cut-off must not hide the rest of the page. */
async function latestDays() {
  try {
    const lookAt = (day) => look("files_page", { day, state: "absent", limit: ABSENT_SHOWN });
    const current = await lookAt("");
    const previous = await lookAt(dayAfter(current.day, -1));
    return { days: previous.period === "unrecorded" ? [current] : [current, previous] };
  } catch (error) {
    if (error.status !== 400) throw error;
    return { problem: error.message };
  }
}

export function overviewPage(root) {
  let held = [];
  let days = [];
  let problem;

  return async (status, moved) => {
    if (moved) {
      held = status.held ? (await look("failed_page", { limit: HELD_SHOWN })).held : [];
      ({ days = [], problem } = await latestDays());
    }
    // The operator may have left meanwhile, and then the picture has no width to fill.
    if (!root.isConnected) return;
    if (problem) status.problems.push(problem);
    const hasPicture = status.endpoints.length + status.unprovided.length + status.queues.length > 0;
    draw(
      root,
      summary(status, held, days),
      days.some((day) => tally(day.counts).length) && h("div.days", days.map(dayCard)),
      hasPicture &&
        h(
          "section.card.services",
          { "data-key": "services" },
          h("h2", "Services"),
          h("p.muted", "Counts are since the node started."),
          diagram(status, root.clientWidth - 42),
        ),
      !status.assemblies.length &&
        actsAs("admin") &&
        empty("Deploy an assembly to begin", h("a", { href: link("assemblies") }, "Upload an archive")),
    );
  };
}
