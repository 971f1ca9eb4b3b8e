// One part of a held message, its content or an attachment, and the ways to correct it.

import { stillAsChosen } from "./bytes.js";
import { draw, h } from "./dom.js";
import { Editor } from "./editor.js";
import { TextFile } from "./encodings.js";
import { actsAs } from "./node.js";
import { action, choose, mayDropEdits, notify } from "./parts.js";
import { size } from "./words.js";

const EDIT_LIMIT = 2 ** 20;
const MARKED = "UTF-8 with a byte order mark";
const END_NAMES = { "\r\n": "CRLF", "\n": "LF", "\r": "CR" };

function save(name, blob) {
  // Whatever it holds, the browser must not open it as a page of this site.
  const href = URL.createObjectURL(new Blob([blob], { type: "application/octet-stream" }));
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

export class Correction {
  #part;
  #onchange;
  #bytes;
  #file;
  #replacement;
  #header = h("div.toolbar");
  #body = h("div");
  editor;

  /**
   * A part has a `name`, `size` and `mediaType`, and `fetch()`, which gives its bytes as a Blob. One that a job has read
   * also has the `faults` that it found, and the `encoding` that it read or suspects.
   */
  constructor(part, onchange) {
    [this.#part, this.#onchange] = [part, onchange];
    this.element = h("section.card.part", this.#header, this.#body);
  }

  get isChanged() {
    return actsAs("operator") && Boolean(this.#replacement ?? (this.editor?.isEdited || this.#loadsOtherwise));
  }

  /** As they are, its bytes would not load as the letters that are shown. */
  get #loadsOtherwise() {
    const isSuspected = this.#part.faults?.some((fault) => fault.settings?.includes("encoding"));
    return Boolean(this.#file && (this.#file.isReadOtherwise || (isSuspected && this.#file.choices.length)));
  }

  async load() {
    if (this.#part.size <= EDIT_LIMIT) this.#bytes = new Uint8Array(await (await this.#part.fetch()).arrayBuffer());
    this.#start();
  }

  /** The corrected `blob`, with a `note` on it or the name of its `replacement`. Null if the operator thinks again. */
  async corrected() {
    if (this.#replacement) {
      const { name } = this.#replacement;
      const note = `${name} takes the place of ${this.#part.name}.`;
      return { blob: await stillAsChosen(this.#replacement), replacement: name, note };
    }
    const [file, { text }] = [this.#file, this.editor];
    const encoding = await this.#encodingFor(text);
    if (encoding !== MARKED) return encoding ? { blob: new Blob([file.bytesOf(text, encoding)]) } : null;
    const note = `It is saved in ${MARKED}, so that it loads with the letters that you see.`;
    return { blob: new Blob([file.markedBytesOf(text)]), note };
  }

  async #encodingFor(text) {
    const file = this.#file;
    if (this.#part.encoding) {
      const isKept = !this.#loadsOtherwise && !file.needsEncodingFor(text) && file.canWrite(text);
      return isKept ? file.encoding : MARKED;
    }
    if (!this.#loadsOtherwise && !file.needsEncodingFor(text)) return file.encoding;
    const other = file.encoding === "ASCII" ? "Windows-1252" : file.encoding;
    const why =
      "The file does not say how its letters are written. A job always reads UTF-8 with a byte order mark as it is " +
      `shown here. Choose ${other} only if the unit that reads it is set to that.`;
    return choose("Save in which encoding?", why, [other, MARKED], { kind: "" });
  }

  #start({ chosen, replacement } = {}) {
    const { name, mediaType, encoding, faults = [] } = this.#part;
    const changed = () => {
      this.#drawHeader();
      this.#onchange();
    };
    this.#replacement = replacement;
    const file = (this.#file = this.#bytes && !replacement && TextFile.read(this.#bytes, mediaType, encoding, chosen));
    // A span counts the letters that the job read, and UTF-8 has fewer than any single-byte reading.
    const hasOtherLetters = file?.isReadOtherwise && (file.encoding === "UTF-8" || encoding?.startsWith("utf"));
    const places = hasOtherLetters ? faults.map(({ line }) => ({ line })) : faults;
    this.editor = file ? new Editor(`Content of ${name}`, file.text, places, changed) : null;
    this.#body.replaceChildren(
      this.editor?.element ?? h("p.instead", { "data-edited": Boolean(replacement) }, this.#instead()),
    );
    if (this.#file?.hasOtherEnds)
      this.#body.append(
        h("p.footnote", "␊ and ␍ show line ends that differ from the file's usual one. They are kept."),
      );
    this.editor?.reveal();
    changed();
  }

  #instead() {
    if (this.#replacement)
      return `${this.#replacement.name} (${size(this.#replacement.size)}) takes its place when you retry.`;
    const why = this.#bytes
      ? "It is not text that can be edited here unchanged."
      : `It is too large to edit here (over ${size(EDIT_LIMIT)}).`;
    return actsAs("operator") ? `${why} Download it, correct it, and replace it.` : why;
  }

  async #replace(picker) {
    const [replacement] = picker.files;
    picker.value = "";
    if (replacement?.size === 0) notify(`${replacement.name} is empty, so it cannot take this file's place.`, true);
    else if (replacement && (!this.editor?.isEdited || (await mayDropEdits()))) this.#start({ replacement });
  }

  async #download() {
    const isAsShown = !this.#replacement && this.isChanged;
    const blob = isAsShown ? (await this.corrected())?.blob : await this.#part.fetch();
    if (blob) save(this.#part.name, blob);
  }

  #drawHeader() {
    const file = this.#file;
    const encodings =
      file?.choices?.length > 0 &&
      h(
        "select",
        {
          "aria-label": "Encoding",
          disabled: this.editor.isEdited,
          onchange: (event) => this.#start({ chosen: event.target.value }),
        },
        file.choices.map((each) => h("option", { selected: each === file.encoding }, each)),
      );
    const about = [size(this.#part.size), file && END_NAMES[file.lineEnd], file && !encodings && file.encoding];
    draw(
      this.#header,
      h("div.actions", h("h2", this.#part.name), h("span.muted", about.filter(Boolean).join(" · ")), encodings),
      h(
        "div.actions",
        (this.#replacement || this.editor?.isEdited) &&
          action("Undo changes", () => this.#start({ chosen: file?.encoding })),
        action("Download", () => this.#download()),
        actsAs("operator") && h("button", { onclick: () => this.#header.querySelector("input").click() }, "Replace…"),
        h("input", { type: "file", hidden: true, onchange: (event) => this.#replace(event.target) }),
      ),
    );
  }
}
