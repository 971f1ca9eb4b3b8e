// Shows what a correction changes, as the node compared it, before it is sent.

import { h } from "./dom.js";
import { choose } from "./parts.js";
import { size } from "./words.js";

/** A line, with the stretch marked in which it differs from the other. Whole values are marked, not single letters. */
function marked(tag, text, other) {
  const [own, others] = [text, other ?? ""].map((each) => each.split(/([,;\t|<>])/));
  let [start, end] = [0, 0];
  while (start < own.length && own[start] === others[start]) start++;
  while (end < Math.min(own.length, others.length) - start && own.at(-1 - end) === others.at(-1 - end)) end++;
  const join = (from, to) => own.slice(from, to).join("");
  const middle = h("mark", join(start, own.length - end) || (!text && "(an empty line)"));
  return h(tag, join(0, start), middle, join(own.length - end));
}

function changedPart({ name, old_size, new_size, lines, has_more }) {
  const row = ([line, old, text]) =>
    h(
      "li",
      h("span.muted", `Line ${line}`),
      h("div", old !== null && marked("del", old, text), text !== null && marked("ins", text, old)),
    );
  const sizes = `It had ${size(old_size)}, and has ${size(new_size)}.`;
  return [
    h("h3", name),
    !lines && h("p", `It is too large to compare. ${sizes}`),
    lines?.length === 0 && h("p", "Its text is the same. Only its encoding or line ends differ."),
    lines?.length > 0 && h("ul.changes", lines.map(row)),
    has_more && h("p", h("strong", `More lines differ than are shown. ${sizes}`)),
  ];
}

/** Resolves to whether it is to be sent. With a `doubt`, the message was held for confirmation. */
export function review(parts, notes, doubt) {
  const body = [
    doubt && h("p.problem", `${doubt} Once changed, it may pass for a new file, and then all its rows load.`),
    parts.length ? parts.map(changedPart) : h("p", "Nothing differs from what is held."),
    notes.map((note) => h("p", note)),
  ];
  return doubt
    ? choose("Send it all the same?", body, ["Send it all the same"], { kind: "danger" })
    : choose("Send these changes?", body, ["Send and retry"]);
}
