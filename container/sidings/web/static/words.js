// Numbers and times, as people read them. Times are in the browser's zone.

export const number = (count) => count.toLocaleString("en");

export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

export function duration(seconds) {
  if (seconds < 1) return `${Math.max(Math.round(seconds * 1000), 0)} ms`;
  const [unit, size] = [
    ["d", 86400],
    ["h", 3600],
    ["min", 60],
  ].find(([, size]) => seconds >= 2 * size) ?? ["s", 1];
  return `${Math.floor(seconds / size)} ${unit}`;
}

// The browser's clock may be wrong, so ages go by the node's.
let nodeIsAheadBy = 0;

export const setNodeTime = (iso) => (nodeIsAheadBy = Date.parse(iso) - Date.now());

export const secondsSince = (iso) => (Date.now() + nodeIsAheadBy - Date.parse(iso)) / 1000;

export const age = (iso) => duration(Math.max(secondsSince(iso), 1));

export function size(bytes) {
  const [unit, scale] =
    [
      ["GiB", 2 ** 30],
      ["MiB", 2 ** 20],
      ["KiB", 2 ** 10],
    ].find(([, scale]) => bytes >= scale) ?? [];
  return unit ? `${(bytes / scale).toFixed(1)} ${unit}` : counted(bytes, "byte");
}

export const clock = (iso) => new Date(iso).toLocaleTimeString("en-GB");

export const moment = (iso, more = {}) =>
  `${new Date(iso).toLocaleDateString("en-GB", { day: "numeric", month: "short", ...more })} ${clock(iso)}`;

export const dayName = (day) =>
  new Date(day).toLocaleDateString("en-GB", { weekday: "long", day: "numeric", month: "long", timeZone: "UTC" });

export const dayAfter = (day, days) => new Date(Date.parse(day) + days * 86400e3).toISOString().slice(0, 10);

/** The first few names, of a `total` that may be more than are given. */
export function some(names, most = 5, total = names.length) {
  const rest = total - Math.min(names.length, most);
  return names.slice(0, most).join(", ") + (rest > 0 ? `${names.length ? " and " : ""}${number(rest)} more` : "");
}

// The journal and the descriptors' problems are text, some of it worded for the command line.
const REWORDED = [
  [/Give it one with --set(?:-file)? (\S+)=(?:…|FILE) or in the environment\./g, "Give it one among the values, as $1=…"],
  [/^--set (?=\S+: )/gm, "The value "],
  [/ `sidings \w+` lists (them|those that are)\./g, ""],
  [/retry it by its id with --only-new/g, "open it and choose them"],
  [/retry it by its id/g, "let it through"],
  [/(?<=on )(\d{4}-\d\d-\d\d) at (\d\d:\d\d) UTC/g, (_, day, time) => moment(`${day}T${time}Z`).slice(0, -3)],
  [/only a retry that names its id lets it through/g, "it needs confirming, so open it"],
];

export const inOwnWords = (text) => REWORDED.reduce((said, [theirs, own]) => said.replace(theirs, own), text);

/** A reason, to stand beside the name of its file. */
export const without = (file, reason) =>
  inOwnWords(file && reason.startsWith(`${file}, line `) ? `L${reason.slice(file.length + 3)}` : reason);

export const serviceOf = (endpoint) => endpoint.replace(/:[^:]*$/, "");
