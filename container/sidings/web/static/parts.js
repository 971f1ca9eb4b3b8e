// The parts that pages are made of.

import { draw, h } from "./dom.js";
import { NoAnswer } from "./node.js";
import { inOwnWords, serviceOf } from "./words.js";

const TONES = {
  good: ["loaded", "sent", "done", "replied", "started", "running"],
  bad: ["held", "down", "failed", "fault", "silent", "stuck", "missing"],
  warn: ["absent", "retrying", "paused", "stopped", "duplicate", "unheard", "unknown"],
  busy: ["waiting", "awaited", "retried", "replaced", "let through", "replayed"],
};

export const toneOf = (state) =>
  Object.keys(TONES).find((tone) => TONES[tone].includes(state.toLowerCase())) ?? "plain";

export const badge = (state, text = state) => h("span.badge", { class: toneOf(state) }, text);

/** `link("held", id)` or `link("held", {endpoint})`. */
export function link(page, part = "") {
  if (typeof part === "string") return `#/${page}${part && "/"}${encodeURIComponent(part.toWellFormed())}`;
  return `#/${page}?${new URLSearchParams(part)}`;
}

/** A long name. It wraps between its parts, and between the words of a part only if that is longer than a line. */
export const breakable = (name) =>
  name.split(/(?<=[:/])/).map((part) =>
    h(
      "span.whole",
      part.split(/(?<=\p{Ll})(?=\p{Lu})/u).map((word) => [h("wbr"), word]),
    ),
  );

export const serviceName = (endpoint) => breakable(serviceOf(endpoint));

export const heading = (title, ...beside) => h("div.heading", h("h1", title), h("div.actions", beside));

export const empty = (title, ...text) => h("div.card.empty", h("h2", title), h("p", text));

export const facts = (pairs) =>
  h(
    "dl",
    pairs.filter(([, value]) => value || value === 0).map(([name, value]) => [h("dt", name), h("dd", value)]),
  );

/** `columns` maps each heading to a function from a row to its cell. */
export function table(rows, key, columns) {
  const cells = (row) => Object.entries(columns).map(([name, cell]) => h("td", { "data-label": name }, cell(row)));
  return h(
    "div.card.rows",
    h(
      "table",
      h(
        "thead",
        h(
          "tr",
          Object.keys(columns).map((name) => h(name ? "th" : "td", name)),
        ),
      ),
      h(
        "tbody",
        rows.map((row) => h("tr", { "data-key": key(row) }, cells(row))),
      ),
    ),
  );
}

/** Has the page brought up to date now. */
export const refresh = () => dispatchEvent(new Event("refresh"));

let noticeTimer;

export function clearNotice() {
  clearTimeout(noticeTimer);
  draw(document.getElementById("notice"));
}

/** Says how an action ended. A failure stays until it is dismissed, or the operator goes on to something else. */
export function notify(text, failed = false) {
  clearTimeout(noticeTimer);
  draw(
    document.getElementById("notice"),
    h("div", { class: failed && "failed" }, h("span", text), h("button", { onclick: clearNotice }, "Dismiss")),
  );
  if (!failed) noticeTimer = setTimeout(clearNotice, 8000);
}

/** What to tell the operator of an action that ended in this error. */
export const failureOf = (error) =>
  error instanceof NoAnswer
    ? "No answer came from the node, so this may or may not have been done."
    : inOwnWords(error.message);

// By the second click of a double click, another button may be in the first one's place.
const isSecondClick = (event) => event.detail > 1;

/** A handler that runs once at a time, shows its failure, and then has the page brought up to date. */
export const acting = (work) => async (event) => {
  const control = event.currentTarget;
  event.preventDefault();
  if (control.busy || control.ariaDisabled === "true" || isSecondClick(event)) return;
  control.busy = true;
  control.setAttribute("aria-busy", "true");
  clearNotice();
  try {
    await work(event);
  } catch (error) {
    notify(failureOf(error), true);
  } finally {
    control.busy = false;
    control.removeAttribute("aria-busy");
    refresh();
  }
};

/** One that is not `possible` keeps its place, and the focus. */
export const action = (text, work, kind = "", possible = true) =>
  h(
    "button",
    { type: "button", class: kind, "data-key": text, "aria-disabled": !possible && "true", onclick: acting(work) },
    text,
  );

export const hasEdits = () => document.querySelector("[data-edited]") !== null;

export const mayDropEdits = async () =>
  !hasEdits() ||
  choose("Drop your changes?", "They have not been sent to the node.", ["Drop them"], { kind: "danger" });

/** Resolves to the answer that was chosen, or to "". The focus starts on the button that does nothing. */
export function choose(title, body, answers, { kind = "primary", leave = "Cancel" } = {}) {
  const button = (text, attributes) =>
    h("button", { onclick: (event) => void (isSecondClick(event) || dialog.close(text)), ...attributes }, text);
  const dialog = h(
    "dialog",
    { "aria-labelledby": "question" },
    h("h2", { id: "question" }, title),
    h("div", body),
    h(
      "div.actions",
      button(leave, { autofocus: true }),
      answers.map((text) => button(text, { class: kind })),
    ),
  );
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      dialog.remove();
      resolve(answers.includes(dialog.returnValue) ? dialog.returnValue : "");
    };
  });
}
