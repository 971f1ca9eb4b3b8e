// The form by which kept files are chosen. What was sent is kept in the address.

import { h } from "./dom.js";
import { link, refresh } from "./parts.js";

export const chosenIn = (query) =>
  Object.fromEntries(["day", "origin", "file"].map((name) => [name, query.get(name) ?? ""]));

/** `more` are the page's own fields, which come first. */
export function choosingForm(page, chosen, button, ...more) {
  function onsubmit(event) {
    event.preventDefault();
    const given = [...new FormData(event.target)].filter(([, value]) => value);
    const address = link(page, Object.fromEntries(given));
    if (location.hash !== address) location.hash = address;
    else dispatchEvent(new HashChangeEvent("hashchange", { oldURL: location.href }));
    refresh();
  }

  const field = (type, name, label) =>
    h("input", { type, name, value: chosen[name], placeholder: label, "aria-label": label });
  return h(
    "form.actions",
    { onsubmit, "data-key": "choosing" },
    more,
    field("date", "day", "Day"),
    field("text", "origin", "Origin"),
    field("text", "file", "File name"),
    h("button.primary", button),
  );
}
