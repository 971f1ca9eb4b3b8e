// Turns a file into text to edit, and back, so that no byte changes but those that were edited.

const UNICODE = ["UTF-8", "UTF-16LE", "UTF-16BE"];
const SINGLE_BYTE = [
  "Windows-1252",
  "Windows-1250",
  "Windows-1251",
  "ISO-8859-1",
  "ISO-8859-2",
  "ISO-8859-15",
  "Macintosh",
];
const MARK = "\ufeff";

// A text box turns every line end into LF. So the file's usual one is put back on saving, and any other is shown.
const LINE_END = /\r\n|\r|\n/g;
const SIGNS = { "\r\n": "␍␊", "\r": "␍", "\n": "␊" };
const SHOWN_END = /(␍␊|␍|␊)?\n/g;

/** The browser's name for an encoding that the node names as Python does. */
function nameOf(encoding) {
  const name = encoding
    .toUpperCase()
    .replace(/^CP(?=125\d$)/, "Windows-")
    .replace(/^ISO8859/, "ISO-8859")
    .replace(/^UTF-16-/, "UTF-16");
  return { "MAC-ROMAN": "Macintosh", "LATIN-1": "ISO-8859-1", "UTF-8-SIG": "UTF-8" }[name] ?? name;
}

function decode(bytes, encoding) {
  // Browsers take this name for Windows-1252.
  if (encoding === "ISO-8859-1") return Array.from(bytes, (byte) => String.fromCharCode(byte)).join("");
  return new TextDecoder(encoding, { fatal: true, ignoreBOM: true }).decode(bytes);
}

/** The byte for each character of a single-byte encoding. */
function alphabetOf(encoding) {
  const byByte = Array.from({ length: 256 }, (_, byte) => {
    try {
      return [[decode(Uint8Array.of(byte), encoding), byte]];
    } catch {
      return [];
    }
  });
  return new Map(byByte.flat());
}

function encode(text, encoding) {
  const refuse = (index) => {
    const line = text.slice(0, index).split(LINE_END).length;
    const character = String.fromCodePoint(text.codePointAt(index));
    throw new Error(
      `Line ${line}: "${character}" cannot be written in ${encoding}. Change it, or upload a file in another encoding.`,
    );
  };
  if (!text.isWellFormed()) refuse(text.search(/\p{Surrogate}/u));
  if (encoding === "UTF-8") return new TextEncoder().encode(text);
  if (UNICODE.includes(encoding)) {
    const units = new DataView(new ArrayBuffer(2 * text.length));
    for (let index = 0; index < text.length; index++)
      units.setUint16(2 * index, text.charCodeAt(index), encoding === "UTF-16LE");
    return new Uint8Array(units.buffer);
  }
  const bytes = alphabetOf(encoding);
  return new Uint8Array(text.length).map((_, index) => bytes.get(text[index]) ?? refuse(index));
}

/** The encoding that the bytes show or name for certain. Otherwise "ASCII", or "" for some single-byte one. */
function evidentEncoding(bytes, mediaType) {
  const [first, second, third, fourth] = bytes;
  if ((first === 0xfe && second === 0xff) || first === 0 || third === 0) return "UTF-16BE";
  if ((first === 0xff && second === 0xfe) || second === 0 || fourth === 0) return "UTF-16LE";
  const declaration = decode(bytes.subarray(0, 200), "ISO-8859-1").match(/^<\?xml[^>]*?(?:encoding=["']([\w-]+)|\?>)/);
  const named = mediaType.match(/charset="?([\w-]+)/i)?.[1] ?? (declaration && (declaration[1] ?? "UTF-8"));
  if (/\bjson\b/.test(mediaType) || (!named && /\bxml\b/.test(mediaType))) return "UTF-8";
  const known = SINGLE_BYTE.find((each) => each.toLowerCase() === named?.toLowerCase());
  if (known) return known;
  if (bytes.every((byte) => byte < 0x80)) return named?.toUpperCase() === "UTF-8" ? "UTF-8" : "ASCII";
  return encode(new TextDecoder("UTF-8", { ignoreBOM: true }).decode(bytes), "UTF-8").every(
    (byte, index) => byte === bytes[index],
  )
    ? "UTF-8"
    : "";
}

export class TextFile {
  /**
   * Null for what is not text, or would not come back byte for byte. `readAs` is the encoding in which the node read
   * it, if it says, and `chosen` the one in which the operator wants it read.
   */
  static read(bytes, mediaType, readAs, chosen) {
    const evident = evidentEncoding(bytes, mediaType);
    const isMarked = bytes[0] === 0xef && bytes[1] === 0xbb && bytes[2] === 0xbf;
    const usual = (!isMarked && readAs && nameOf(readAs)) || evident || SINGLE_BYTE[0];
    // Where the node could not decode it, the operator still gets to see it.
    const first = TextFile.#as(bytes, usual) ?? (usual === "UTF-8" ? TextFile.#as(bytes, SINGLE_BYTE[0]) : null);
    const file = first && chosen ? TextFile.#as(bytes, chosen) : first;
    if (!file) return null;
    const isInDoubt = !evident || (evident === "UTF-8" && usual !== evident && bytes.some((byte) => byte > 0x7f));
    file.choices = isInDoubt ? [...new Set([first.encoding, ...(evident ? [evident] : []), ...SINGLE_BYTE])] : [];
    file.isReadOtherwise = file.encoding !== usual;
    return file;
  }

  static #as(bytes, encoding) {
    const file = Object.assign(new TextFile(), { encoding });
    try {
      const text = decode(bytes, encoding === "ASCII" ? "UTF-8" : encoding);
      if (/[\0-\x08]/.test(text)) return null;
      const ends = [...Map.groupBy(text.match(LINE_END) ?? ["\n"], String)].sort((a, b) => b[1].length - a[1].length);
      file.lineEnd = ends[0][0];
      file.hasOtherEnds = ends.length > 1;
      file.mark = text.startsWith(MARK) ? MARK : "";
      file.text = text
        .slice(file.mark.length)
        .replace(LINE_END, (end) => (end === file.lineEnd ? "\n" : `${SIGNS[end]}\n`));
      const again = file.bytesOf(file.text);
      return again.length === bytes.length && again.every((byte, index) => byte === bytes[index]) ? file : null;
    } catch {
      return null;
    }
  }

  /** A file that was all ASCII does not say how other letters are to be written. */
  needsEncodingFor(text) {
    return this.encoding === "ASCII" && /[^\0-\x7f]/.test(this.#withLineEnds(text));
  }

  /** Whether its encoding has each of these letters. */
  canWrite(text) {
    if (UNICODE.includes(this.encoding) || this.encoding === "ASCII") return true;
    const alphabet = alphabetOf(this.encoding);
    return [...new Set(this.#withLineEnds(text))].every((character) => alphabet.has(character));
  }

  bytesOf(text, encoding = this.encoding) {
    return encode(this.mark + this.#withLineEnds(text), encoding === "ASCII" ? "UTF-8" : encoding);
  }

  /** In UTF-8 with a byte order mark, which a job obeys whatever its settings. */
  markedBytesOf(text) {
    return encode(MARK + this.#withLineEnds(text), "UTF-8");
  }

  #withLineEnds(text) {
    if (!this.hasOtherEnds) return text.replaceAll("\n", this.lineEnd);
    const restored = text.replace(
      SHOWN_END,
      (_, sign) => Object.keys(SIGNS).find((end) => SIGNS[end] === sign) ?? this.lineEnd,
    );
    const stray = restored.search(/[␍␊]/);
    if (stray < 0 || text === this.text) return restored;
    throw new Error(
      `Line ${restored.slice(0, stray).split(LINE_END).length}: ${restored[stray]} stands for a line end, so nothing may follow it.`,
    );
  }
}
