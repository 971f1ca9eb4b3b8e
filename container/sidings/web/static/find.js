// The kept files and lines that hold some text.

import { choosingForm, chosenIn } from "./choosing.js";
import { draw, h } from "./dom.js";
import { ask } from "./node.js";
import { empty, failureOf, heading, link, table } from "./parts.js";
import { counted, moment, number } from "./words.js";

const LIMIT = 200;
const UNSEARCHED_SHOWN = 5;

export function findPage(root, { query }) {
  const [text, chosen] = [query.get("text") ?? "", chosenIn(query)];
  const found = { matches: [], unsearched: [], searched: 0, left: null, problem: "" };
  let hasBegun = false;

  async function search() {
    for (let after = 0; root.isConnected && found.left !== 0 && found.matches.length <= LIMIT; show()) {
      const more = await ask("find", { text, ...chosen, after, limit: LIMIT + 1 - found.matches.length });
      found.matches.push(...more.matches);
      found.unsearched.push(...more.unsearched);
      Object.assign(found, { searched: found.searched + more.searched, left: more.left });
      after = more.after;
    }
  }

  function progress({ matches, searched, left }) {
    if (matches.length > LIMIT) return `These are the first ${LIMIT} lines. Narrow the search to see others.`;
    if (left === null) return "Searching…";
    const files = left ? `${number(searched)} of ${counted(searched + left, "file")}…` : `${counted(searched, "file")}.`;
    return `${counted(matches.length, "line")} in a search of ${files}`;
  }

  function results({ matches, unsearched, problem }) {
    return [
      h(problem ? "p.card.problem" : "p.muted", { role: "status" }, problem || progress(found)),
      unsearched.length > 0 &&
        h(
          "div.card.problem",
          h("p", `${counted(unsearched.length, "file")} could not be searched.`),
          unsearched.slice(0, UNSEARCHED_SHOWN).map((each) => h("p", `${each.file}: ${each.why}`)),
        ),
      matches.length > 0 &&
        table(matches.slice(0, LIMIT), (row) => matches.indexOf(row), {
          "Taken in": (row) => h("time", moment(row.time)),
          Origin: (row) => h("strong", row.origin),
          File: (row) => [h("a", { href: link("trace", row.flow) }, row.file), row.part && h("p.muted", row.part)],
          Line: (row) => number(row.line),
          Text: (row) => h("code", row.text),
        }),
    ];
  }

  function show() {
    const label = "Text to find";
    const box = h("input", { type: "search", name: "text", value: text, required: true, placeholder: label });
    box.ariaLabel = label;
    draw(
      root,
      heading("Find in loaded files"),
      choosingForm("find", chosen, "Find", box),
      text ? results(found) : empty("Which file had this order?", "Type any part of a row. Case does not matter."),
    );
  }

  return () => {
    show();
    if (!text || hasBegun) return;
    hasBegun = true;
    search().catch((error) => {
      found.problem = error.status ? failureOf(error) : error.message;
      show();
    });
  };
}
