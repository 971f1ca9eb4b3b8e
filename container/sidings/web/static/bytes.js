// Bytes on their way between the operator's disk and the node. In JSON they travel as base64.

export function toBase64(blob) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result.split(",")[1] ?? "");
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(new Blob([blob]));
  });
}

export function fromBase64(text) {
  const characters = atob(text);
  return new Blob([new Uint8Array(characters.length).map((_, index) => characters.charCodeAt(index))]);
}

/** A copy of a chosen file. Once that is saved again, Chromium refuses it, and Firefox sends it with its old length. */
export async function stillAsChosen(file) {
  const copy = await new Response(file.stream()).blob().catch(() => null);
  if (copy?.size === file.size) return copy;
  throw new Error(`${file.name} was changed or moved after you chose it, so nothing was sent. Choose it again.`);
}
