// Talks to the node. The session's key is in localStorage, which unlike a cookie belongs to this port alone.

const KEY = "sidings-session";
const PATIENCE = 30_000;
const SIGN_OUT_PATIENCE = 3000;

export class SignedOut extends Error {}

export class NoAnswer extends Error {
  message = "The node does not answer.";
}

const ROLES = ["viewer", "operator", "admin"];
let role = "viewer";

export const setRole = (given) => (role = given);

/** Whether the user has this role, or a higher one. It decides only what is shown: the node checks each request. */
export const actsAs = (least) => ROLES.indexOf(role) >= ROLES.indexOf(least);

export const hasSession = () => localStorage.getItem(KEY) !== null;

const session = () => `Session ${localStorage.getItem(KEY)}`;

/** `read` takes the answer's body, which may be cut off too. */
async function request(method, path, { authorization = session(), read = (body) => body.json(), ...options } = {}) {
  let response;
  try {
    response = await fetch(path, { method, headers: { Authorization: authorization }, cache: "no-store", ...options });
    if (response.ok) return await read(response);
  } catch {
    throw new NoAnswer();
  }
  const { status } = response;
  const { error } = await response.json().catch(() => ({}));
  // These come from a proxy that cannot reach the node.
  if (!error && status >= 502 && status <= 504) throw new NoAnswer();
  const text = error ?? `The node answered with status ${status}.`;
  throw status === 401 ? new SignedOut(text) : Object.assign(new Error(text), { status });
}

/** For an operation that changes something, and may take its time. */
export const ask = (operation, given = {}, signal = null) =>
  request("POST", `api/${operation}`, { body: JSON.stringify(given), signal });

/** For an operation that only reads, and so can be given up. */
export const look = (operation, given) => ask(operation, given, AbortSignal.timeout(PATIENCE));

export async function upload(name, blob) {
  return (await request("POST", `api/attachments?${new URLSearchParams({ name })}`, { body: blob })).token;
}

export const download = (token) => request("GET", `api/attachments/${token}`, { read: (body) => body.blob() });

export async function signIn(secret) {
  localStorage.setItem(KEY, (await request("POST", "session", { authorization: `Bearer ${secret}` })).key);
}

/** Forgets the key at once. Resolves when the node has ended the session, and calls `ondelay` while it cannot. */
export async function signOut(ondelay) {
  const authorization = session();
  localStorage.removeItem(KEY);
  for (;;) {
    try {
      return await request("DELETE", "session", { authorization, signal: AbortSignal.timeout(SIGN_OUT_PATIENCE) });
    } catch {
      ondelay();
      await new Promise((resolve) => setTimeout(resolve, 1000));
    }
  }
}
