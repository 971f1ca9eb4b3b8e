// One held message: why it is held, what it carries, and the ways to mend it.

import { fromBase64, toBase64 } from "./bytes.js";
import { Correction } from "./correction.js";
import { draw, h } from "./dom.js";
import { confirmDiscard } from "./held.js";
import { actsAs, ask, download, look, upload } from "./node.js";
import { action, breakable, choose, facts, link } from "./parts.js";
import { doubt, faultsOf, reasonOf } from "./reasons.js";
import { review } from "./review.js";
import { counted, inOwnWords, moment } from "./words.js";

const ATTACHMENTS_SHOWN = 20;

export const titleOf = ({ id, file }) => file ?? `Message ${id.slice(0, 8)}`;

/** The attachments, and then the content. The faults are those of its one file. */
function partsOf({ id, version, file, message, details }) {
  async function fetchAnew(index) {
    const now = await look("show", { id });
    if (now.version !== version) throw new Error("The message has changed since you opened it.");
    return download(now.message.attachments[index].token);
  }

  const content = fromBase64(message.content);
  const parts = message.attachments.slice(0, ATTACHMENTS_SHOWN).map(({ name, size, media_type, token }, index) => ({
    name,
    size,
    mediaType: media_type,
    isAttachment: true,
    async fetch() {
      // A token serves once, and for ten minutes.
      const first = token;
      token = null;
      return (first && (await download(first).catch(() => null))) ?? fetchAnew(index);
    },
  }));
  const name = (!parts.length && file) || "Content";
  parts.push({ name, size: content.size, mediaType: message.media_type, fetch: async () => content });
  if (parts.length <= 2) Object.assign(parts[0], { faults: faultsOf(details), encoding: details.encoding });
  return parts;
}

function properties({ id, operation, attempts, message }) {
  const values = (given) =>
    Object.entries(given).map(([name, value]) => [name, typeof value === "string" ? value : JSON.stringify(value)]);
  const unshown = message.attachments.length - ATTACHMENTS_SHOWN;
  return facts([
    ["Id", id],
    ["Operation", operation],
    ["Attempts", attempts],
    ["Media type", message.media_type],
    ["Attachments", unshown > 0 && `${unshown} more, which are not shown here`],
    ...values(message.environment),
    ...values(message.properties),
  ]);
}

/** Resolves to the form's elements, and `reveal()`, to call once they are on the page. `onsent` follows an action. */
export async function mendingForm(held, onsent) {
  const { id, version } = held;
  const versions = { [id]: version };
  const parts = partsOf(held);
  const buttons = h("div.actions");
  for (const part of parts) part.correction = new Correction(part, drawButtons);
  const changed = () => parts.filter((part) => part.correction.isChanged);

  function drawButtons() {
    if (!actsAs("operator")) return;
    const asItIs = held.needs_confirmation
      ? [
          action("Let it through", letThrough, held.new_rows ? "" : "primary"),
          held.new_rows && action(`Load only the ${counted(held.new_rows, "new row")}`, loadNewRows, "primary"),
        ]
      : action("Retry", () => send("retry", {}), "primary");
    draw(
      buttons,
      action("Discard", discard, "danger"),
      changed().length ? action("Retry with changes", correct, "primary") : asItIs,
    );
  }

  async function send(operation, given) {
    const [skipped] = (await ask(operation, { versions, ...given })).skipped;
    if (skipped) throw new Error(`Nothing was done: ${inOwnWords(skipped.why)}.`);
    onsent();
  }

  async function correct() {
    if (changed().filter((part) => part.isAttachment).length > 1)
      throw new Error("A retry can correct one attachment. Undo the changes to the others.");
    const [given, notes, replacements] = [{}, [], []];
    for (const part of changed()) {
      const corrected = await part.correction.corrected();
      if (!corrected) return;
      if (part.isAttachment) given.attachment = await upload(part.name, corrected.blob);
      else given.content = await toBase64(corrected.blob);
      if (corrected.note) notes.push(corrected.note);
      if (corrected.replacement) replacements.push(corrected.replacement);
    }
    const { parts, attachment } = await ask("compare", { id, version, ...given });
    if (await review(parts, notes, held.needs_confirmation && doubt(held)))
      await send("retry", { ...given, ids: [id], attachment, replaced_by: replacements.join(" and ") });
  }

  async function letThrough() {
    const body = [h("p", doubt(held)), held.details.repeat && h("p", h("strong", "All its rows will be loaded."))];
    if (await choose("Let it through all the same?", body, ["Let it through"], { kind: "danger" }))
      await send("retry", { ids: [id] });
  }

  async function loadNewRows() {
    const title = `Load only the ${counted(held.new_rows, "new row")}?`;
    const body = [h("p", doubt(held)), h("p", "The rows that were loaded before are left out.")];
    if (await choose(title, body, ["Load the new rows"])) await send("retry", { ids: [id], only_new: true });
  }

  async function discard() {
    if (await confirmDiscard(titleOf(held))) await send("discard", {});
  }

  await Promise.all(parts.map((part) => part.correction.load()));
  const [file, content] = [parts[0].correction, parts.at(-1).correction];
  const isWrapper = parts.length > 1;
  const elements = [
    h("div.heading.sticky", h("h1", titleOf(held)), buttons),
    h(
      "section.card.reason",
      { tabindex: -1 },
      reasonOf(held, parts[0].faults && file.editor && ((index) => file.editor?.select(index))),
      held.blocks_later && h("p", h("strong", "Later messages with its order key wait behind it.")),
      h(
        "p.muted",
        `From ${held.origin}. Held at `,
        breakable(held.endpoint ?? ""),
        ` since ${moment(held.held_at)}. `,
        h("a", { href: link("trace", held.flow) }, "Trace"),
      ),
    ),
    ...(isWrapper ? parts.slice(0, -1) : parts).map((part) => part.correction.element),
    h(
      "details",
      h("summary", isWrapper ? "The message around it" : "Properties"),
      isWrapper && content.element,
      h("div.card", properties(held)),
    ),
  ];
  return { elements, reveal: () => file.editor?.reveal() };
}
