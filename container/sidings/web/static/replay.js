// Loads kept files again, after showing what that would do.

import { choosingForm, chosenIn } from "./choosing.js";
import { draw, h } from "./dom.js";
import { actsAs, ask, look } from "./node.js";
import { action, choose, empty, heading, link, notify, table } from "./parts.js";
import { counted, inOwnWords, moment, number } from "./words.js";

const SHOWN = 200;

const listed = (files) => [
  table(files.slice(0, SHOWN), (row) => files.indexOf(row), {
    "Taken in": (row) => h("time", moment(row.time)),
    Origin: (row) => h("strong", row.origin),
    File: (row) => h("a", { href: link("trace", row.flow) }, row.file),
    Why: (row) => h("span.muted", row.why),
  }),
  files.length > SHOWN && h("p.muted", `And ${number(files.length - SHOWN)} more.`),
];

function underWay({ waiting, blocked, held, stalls }) {
  return (
    waiting + held > 0 &&
    h(
      "p.card",
      { role: "status", "data-key": "under way" },
      waiting > 0 && `A replay has ${counted(waiting, "step")} to go. ${stalls.join(" ")} `,
      held > 0 && h("a", { href: link("held") }, `${counted(held, "step")} of a replay held.`),
      blocked > 0 && " Later versions wait behind, so the table may hold an earlier one.",
    )
  );
}

export function replayPage(root, { query }) {
  const chosen = { ...chosenIn(query), missing: query.has("missing") };
  let isWanted = Object.values(chosen).some(Boolean);
  let plan, problem;

  async function replay() {
    const question = `Replay ${counted(plan.files.length, "file")}?`;
    if (!(await choose(question, "They load again under today's settings.", ["Replay"]))) return;
    const done = await ask("replay", chosen);
    plan = done.refused.length ? done : null;
    if (!plan) notify(`Replaying ${counted(done.files.length, "file")}.`);
  }

  function planned() {
    if (problem) return h("p.card.problem", problem);
    if (!plan) return empty("Choose files to load again", "You see what would happen before anything does.");
    const { files, refused } = plan;
    if (refused.length) return [h("p.card.problem", "Nothing can be replayed, because of these."), listed(refused)];
    if (!files.length) return empty(chosen.missing ? "No kept file has lost its receipt" : "Nothing to replay");
    const button = action(`Replay ${counted(files.length, "file")}`, replay, "primary");
    return [h("div.toolbar", h("p", "These would load, in this order."), button), listed(files)];
  }

  return async () => {
    if (!actsAs("operator")) return draw(root, heading("Replay"), empty("Replaying needs the role operator"));
    if (isWanted) {
      try {
        plan = await ask("replay", { ...chosen, dry_run: true });
      } catch (error) {
        if (!error.status) throw error;
        problem = inOwnWords(error.message);
      }
      isWanted = false;
    }
    const missing = h("label", h("input", { type: "checkbox", name: "missing", checked: chosen.missing }), " Missing");
    const progress = underWay(await look("replays"));
    // Drawn once, since drawing it again would undo a tick.
    const form = root.querySelector("form") ?? choosingForm("replay", chosen, "Preview", missing);
    const below = root.querySelector(".results") ?? h("div.results");
    if (!form.isConnected) root.replaceChildren(heading("Replay"), form, below);
    draw(below, progress, planned());
  };
}
