// The page of one message: the form to mend it while it is held, and otherwise what the journal says became of it.

import { draw, h } from "./dom.js";
import { lastList } from "./held.js";
import { mendingForm, titleOf } from "./mending.js";
import { look } from "./node.js";
import { action, hasEdits, heading, mayDropEdits, refresh } from "./parts.js";
import { timeline } from "./trace.js";
import { inOwnWords } from "./words.js";

const VERDICTS = {
  done: ["good", "Retried, and done"],
  sent: ["good", "Retried, and sent on"],
  waiting: ["busy", "Retried, and under way"],
  held: ["bad", "Retried, but something that it sent is held"],
  failed: ["bad", "Retried, and it failed"],
  discarded: ["plain", "Discarded"],
  unknown: ["warn", "It is not held, and the journal does not say what became of it"],
};

async function stillHeld(id) {
  try {
    return await look("show", { id });
  } catch (error) {
    if (error.status !== 400) throw error;
    return null;
  }
}

export function messagePage(root, { name: id }) {
  const warning = h("div", { role: "alert" });
  /** The message as it was last shown in the form. */
  let held = null;
  let isFormShown = false;
  let isOwnDoing = false;

  function leaveForm() {
    isFormShown = false;
    root.replaceChildren(heading(titleOf(held)));
  }

  function onsent() {
    isOwnDoing = true;
    leaveForm();
    // A small file is done by then, which saves the wait for the next regular look.
    setTimeout(refresh, 300);
  }

  async function showForm(found) {
    const { elements, reveal } = await mendingForm(found, onsent);
    draw(warning);
    root.replaceChildren(warning, ...elements);
    reveal();
    if (held && held.version !== found.version) {
      const who = isOwnDoing ? "It was retried" : "It has changed since you opened it: it was retried";
      root.querySelector(".reason").prepend(h("h2", `${who}, and is held again`));
      root.querySelector(".reason").focus();
    }
    [held, isFormShown, isOwnDoing] = [found, true, false];
  }

  async function showOutcome({ flow, state, summary }) {
    const [traced] = await look("trace", { name: flow ?? id });
    const [tone, title] = flow ? VERDICTS[state] : ["plain", "This message is not held"];
    if (isFormShown) leaveForm();
    draw(
      root,
      heading(
        titleOf(held ?? { id, file: traced?.subject }),
        h("a.button", { href: lastList }, "Back to the held messages"),
      ),
      h(
        "section.card.verdict",
        { class: tone, role: "status", "data-key": "outcome" },
        h("div.headline", h("h2", title), h("p", inOwnWords(summary))),
      ),
      traced && timeline(traced),
    );
  }

  /** The operator's edits stay, so that they can be copied or downloaded. The node would refuse them. */
  function warnOfChange({ state }) {
    const what = state === "discarded" ? "discarded" : "retried";
    draw(
      warning,
      h(
        "div.card.stale.toolbar",
        h("strong", `It has changed since you opened it: it was ${what}. Your changes cannot be sent.`),
        action("Show it as it is now", async () => (await mayDropEdits()) && leaveForm()),
      ),
    );
  }

  root.onkeydown = (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) root.querySelector(".heading .primary")?.click();
  };

  return async (_, moved) => {
    if (!moved && !isFormShown) return;
    const found = isFormShown ? null : await stillHeld(id);
    if (found) return showForm(found);
    const [outcome] = await look("outcomes", { ids: [held?.id ?? id] });
    if (isFormShown && outcome.version === held.version) return;
    if (isFormShown && hasEdits()) return warnOfChange(outcome);
    if (!outcome.version) return showOutcome(outcome);
    if (isFormShown) leaveForm();
    refresh();
  };
}
