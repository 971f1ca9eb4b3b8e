// A text box with line numbers, in which the places of the faults are marked and can be selected.

import { draw, h } from "./dom.js";
import { actsAs } from "./node.js";

const LINE_HEIGHT = 22;
const MOST_LINES = 22;

function lineAt(text, position) {
  let line = 1;
  for (let index = text.indexOf("\n"); index >= 0 && index < position; index = text.indexOf("\n", index + 1)) line++;
  return line;
}

/** Where each fault's span, or else its line, starts and ends in the text. A span counts code points. */
function marksOf(text, faults) {
  const lines = faults.length ? text.split("\n") : [];
  const starts = [0];
  for (const line of lines) starts.push(starts.at(-1) + line.length + 1);
  const position = ([line, offset]) =>
    line > lines.length ? text.length : starts[line - 1] + [...lines[line - 1]].slice(0, offset).join("").length;
  return faults.map(({ line, span }) => {
    if (!line) return null;
    const [start, end] = (
      span ?? [
        [line, 0],
        [line, 0],
      ]
    ).map(position);
    return { start, end };
  });
}

/** The stretch of `before` that an edit replaced, and with what. The caret settles it where letters repeat. */
function editBetween(before, after, caret) {
  const shorter = Math.min(before.length, after.length);
  let [from, tail] = [0, 0];
  while (tail < Math.min(shorter, after.length - caret) && before.at(-1 - tail) === after.at(-1 - tail)) tail++;
  while (from < shorter - tail && before[from] === after[from]) from++;
  const to = before.length - tail;
  return { from, to, removed: before.slice(from, to), added: after.slice(from, after.length - tail) };
}

/** A mark after an edit. It takes in what is typed on it, and is gone once its line is. */
function moved({ start, end }, { from, to, removed, added }) {
  const growth = added.length - removed.length;
  const isNewLine = !removed && added.includes("\n");
  if (from > end || (isNewLine && from === end && start < end)) return { start, end };
  if (to < start || (to === start && (removed || isNewLine))) return { start: start + growth, end: end + growth };
  if (removed.includes("\n") && from <= start && to > end) return null;
  if (removed && from === end) return { start, end };
  return { start: Math.min(start, from), end: Math.max(end, to) + growth };
}

export class Editor {
  #box = h("textarea", {
    wrap: "off",
    readonly: !actsAs("operator"),
    spellcheck: "false",
    autocapitalize: "off",
    autocomplete: "off",
    autocorrect: "off",
  });
  #lines = h("div.lines", { "aria-hidden": "true" });
  #marks;
  #markedLines;
  #original;
  #before;
  #count;

  /** Each of the `faults` may have a `line` and a `span`. */
  constructor(label, text, faults, onchange) {
    this.#box.value = this.#original = this.#before = text;
    this.#box.ariaLabel = label;
    this.#marks = marksOf(text, faults);
    this.element = h("div.editor", this.#lines, this.#box);
    this.#box.onscroll = () => this.#drawLines();
    this.#box.oninput = () => {
      const edit = editBetween(this.#before, this.text, this.#box.selectionEnd);
      this.#marks = this.#marks.map((mark) => mark && moved(mark, edit));
      this.#before = this.text;
      this.#countLines();
      this.element.toggleAttribute("data-edited", this.isEdited);
      onchange();
    };
    this.#countLines();
  }

  get text() {
    return this.#box.value;
  }

  get isEdited() {
    return this.text !== this.#original;
  }

  /** Scrolls the box to a mark, by default the first. */
  reveal(mark = this.#marks.find(Boolean)) {
    if (!mark) return;
    const { text } = this;
    const widthTo = (position) => this.#widthOf(text.slice(0, position).split("\n").at(-1));
    const [left, right, room] = [widthTo(mark.start), widthTo(mark.end), this.#box.clientWidth];
    this.#box.scrollTop = (lineAt(text, mark.start) - MOST_LINES / 2) * LINE_HEIGHT;
    this.#box.scrollLeft = Math.max(left, right) < room * 0.9 ? 0 : left - room / 4;
    this.#drawLines();
  }

  /** Selects what a fault names, wherever edits have moved it. */
  select(index) {
    const mark = this.#marks[index];
    if (!mark) return;
    this.#box.focus({ preventScroll: true });
    this.#box.setSelectionRange(mark.start, mark.end);
    this.reveal(mark);
    const top =
      this.#box.getBoundingClientRect().top - this.#box.scrollTop + lineAt(this.text, mark.start) * LINE_HEIGHT;
    // A phone's keyboard takes the lower half.
    if (top < LINE_HEIGHT || top > innerHeight / 2) scrollBy(0, top - innerHeight / 3);
  }

  #widthOf(text) {
    const ruler = this.element.appendChild(h("span.ruler", text));
    const width = ruler.offsetWidth;
    ruler.remove();
    return width;
  }

  #countLines() {
    const { text } = this;
    const starts = this.#marks.filter(Boolean).map((mark) => mark.start);
    this.#count = lineAt(text, Infinity);
    this.#markedLines = new Set();
    let [line, from] = [1, 0];
    for (const start of starts.sort((a, b) => a - b)) {
      line += lineAt(text.slice(from, start), Infinity) - 1;
      from = start;
      this.#markedLines.add(line);
    }
    this.#drawLines();
  }

  /** Only those in sight, since a file may have many. */
  #drawLines() {
    const { scrollTop } = this.#box;
    const first = Math.floor(scrollTop / LINE_HEIGHT) + 1;
    const length = Math.max(Math.min(MOST_LINES + 3, this.#count - first + 1), 0);
    this.element.style.setProperty("--line", `${LINE_HEIGHT}px`);
    this.element.style.setProperty("--rows", Math.min(Math.max(this.#count + 1, 6), MOST_LINES));
    this.element.style.setProperty("--digits", Math.max(String(this.#count).length, 2));
    this.#lines.style.translate = `0 ${-(scrollTop % LINE_HEIGHT)}px`;
    draw(
      this.#lines,
      Array.from({ length }, (_, index) =>
        h("div", { class: this.#markedLines.has(first + index) && "faulty" }, h("span", first + index)),
      ),
    );
  }
}
