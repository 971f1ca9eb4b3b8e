// Why a message is held, in the console's words. The node gives faults and repeats as data, and all else as text.

import { h } from "./dom.js";
import { inOwnWords, moment } from "./words.js";

/** `member` is a file in a zip. `place`, such as a sheet and a cell, is said instead of the line. */
function faultText({ member, place, line, column, cause }) {
  const where = [member && `in ${member}`, place || (line && `line ${line}`), column && `column ${column}`];
  return [where.filter(Boolean).join(", "), cause]
    .filter(Boolean)
    .join(": ")
    .replace(/^./, (first) => first.toUpperCase());
}

/** Any component may give details, so these may be of another form. */
export const faultsOf = ({ faults }) =>
  Array.isArray(faults) && faults.every((each) => each?.cause) ? faults : undefined;

/** Why the message needs confirming. */
export function doubt({ reason, details: { repeat, cause } }) {
  if (!repeat) return inOwnWords(reason);
  return repeat.loaded_at ? `${cause} The other file was loaded on ${moment(repeat.loaded_at)}.` : cause;
}

/** `onchoose`, if there is one, is given the index of a fault that has a line. */
export function reasonOf(held, onchoose) {
  const faults = faultsOf(held.details);
  if (!faults) {
    const [text, traceback] = doubt(held).split(/\n(?=Traceback \(most)(.*)/s);
    return [h("ul", h("li", text)), traceback && h("details", h("summary", "Traceback"), h("pre", traceback))];
  }
  const item = (fault, index) =>
    h(
      "li",
      onchoose && fault.line
        ? h("button.jump", { onclick: () => onchoose(index), title: "Go to this place" }, faultText(fault))
        : faultText(fault),
    );
  const settings = [...new Set(faults.flatMap((fault) => fault.settings ?? []))];
  return [
    h("ul", faults.map(item)),
    settings.length > 0 &&
      h(
        "p",
        "If the file is right as it is, give the endpoint the setting ",
        settings.map((name, index) => [index > 0 && " or ", h("code", name)]),
        ", deploy it, and retry.",
      ),
  ];
}
