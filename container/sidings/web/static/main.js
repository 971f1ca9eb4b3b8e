// Shows the page that the address names, and keeps it current.
//
// A page is a function of its root element and its part of the address. It returns `refresh(status, moved)`, where
// `moved` says that the node may have changed since the last call, so that what is costly is asked only then.

import { assembliesPage } from "./assemblies.js";
import { auditPage } from "./audit.js";
import { draw, h } from "./dom.js";
import { filesPage } from "./files.js";
import { findPage } from "./find.js";
import { groupsPage } from "./groups.js";
import { heldPage } from "./held.js";
import { messagePage } from "./message.js";
import { actsAs, hasSession, look, NoAnswer, setRole, SignedOut, signIn, signOut } from "./node.js";
import { overviewPage } from "./overview.js";
import { action, clearNotice, hasEdits, link, mayDropEdits } from "./parts.js";
import { replayPage } from "./replay.js";
import { signInPage } from "./sign-in.js";
import { sitesPage } from "./sites.js";
import { tracePage } from "./trace.js";
import { clock, inOwnWords, number, setNodeTime } from "./words.js";

const PAUSE = 2000;
const LONGEST_PAUSE = 10_000;
const LATE = 4000;
const STALE = 30_000;
const PAGES = new Map([
  ["", ["Overview", overviewPage]],
  ["files", ["Files", filesPage]],
  ["held", ["Held", (root, address) => (address.name ? messagePage : heldPage)(root, address)]],
  ["trace", ["Trace", tracePage]],
  ["find", ["Find", findPage]],
  ["replay", ["Replay", replayPage]],
  ["groups", ["Groups", groupsPage]],
  ["sites", ["Sites", sitesPage]],
  ["assemblies", ["Assemblies", assembliesPage]],
  ["audit", ["Audit", auditPage]],
]);

const [main, nav, account, offline] = ["main", "nav", "#account", "#offline"].map((each) =>
  document.querySelector(each),
);
let shown = null;
let timer;

function readAddress() {
  const [, page = "", name = "", query = ""] = location.hash.match(/^#\/([^/?]*)\/?([^?]*)\??(.*)/) ?? [];
  try {
    return { page, name: decodeURIComponent(name), query: new URLSearchParams(query) };
  } catch {
    return { page, name, query: new URLSearchParams(query) };
  }
}

async function open(event) {
  if (event && hasEdits()) {
    const wanted = location.href;
    history.replaceState(null, "", event.oldURL);
    if (!(await mayDropEdits())) return;
    history.replaceState(null, "", wanted);
  }
  let address = readAddress();
  let linkProblem;
  clearNotice();
  if (address.page === "sign-in") {
    history.replaceState(null, "", "#/");
    // A link that fails does not matter to a browser whose session still works.
    await signIn(address.name).catch((error) => (linkProblem = error.message));
    address = readAddress();
  }
  if (!hasSession()) return askToSignIn(linkProblem);
  const page = PAGES.has(address.page) ? address.page : "";
  const root = h("div.page");
  shown = { page, linkProblem, refresh: PAGES.get(page)[1](root, address) };
  main.replaceChildren(root);
  if (event) main.focus({ preventScroll: true });
  scrollTo(0, 0);
  poll();
}

function askToSignIn(problem) {
  shown = null;
  document.title = "Sign in · Sidings";
  clearNotice();
  for (const each of [nav, account, offline]) draw(each);
  main.replaceChildren(signInPage(problem, () => open()));
  main.querySelector("input").focus();
}

async function leave() {
  if (!(await mayDropEdits())) return;
  const tell = (text) => hasSession() || draw(main.querySelector(".sign-in .problem"), text);
  askToSignIn();
  const delay = "The node does not answer, so it has yet to end the session. Leave this page open until it has.";
  signOut(() => tell(delay)).then(() => tell("The node has ended the session."));
}

function drawFrame(status) {
  const hidden = { sites: !status.sites?.length && !status.unheard.length, replay: !actsAs("operator") };
  const pages = [...PAGES].filter(([page]) => !hidden[page]);
  draw(
    nav,
    pages.map(([page, [title]]) =>
      h(
        "a",
        { href: link(page), "data-key": page, "aria-current": page === shown.page && "page" },
        title,
        page === "held" && status.held > 0 && h("span.count", number(status.held)),
      ),
    ),
  );
  // On a phone the menu is wider than the screen.
  const current = nav.querySelector("[aria-current]");
  if (current && !shown.currentAt) nav.scrollLeft = current.offsetLeft + current.offsetWidth / 2 - nav.clientWidth / 2;
  const { name, version, store } = status.node;
  draw(
    account,
    h(
      "div.who",
      h("span", { title: `Sidings ${version} on ${store}` }, name),
      h("span.muted", `${status.user.name} · ${status.user.role}`),
    ),
    action("Sign out", leave, "quiet"),
  );
  document.title = `${status.held ? `(${number(status.held)}) ` : ""}${PAGES.get(shown.page)[0]} · ${name} · Sidings`;
}

/** Turns the page grey. */
function showStale(page, why) {
  if (page === shown) draw(offline, why, page.currentAt && ` This page is as it was at ${clock(page.currentAt)}.`);
}

async function bringUpToDate(page) {
  const began = Date.now();
  let watch = setTimeout(showStale, LATE, page, new NoAnswer().message);
  try {
    const status = await look("status");
    clearTimeout(watch);
    if (page !== shown) return;
    watch = setTimeout(showStale, LATE, page, "The node is slow to answer.");
    page.linkProblem = null;
    setNodeTime(status.node.time);
    setRole(status.user.role);
    drawFrame(status);
    const activity = JSON.stringify([
      status.held,
      status.waiting,
      status.endpoints.map((each) => [each.steps, each.state]),
    ]);
    const moved = activity !== page.activity || began - page.movedAt > STALE;
    if (moved) Object.assign(page, { activity, movedAt: began });
    await page.refresh(status, moved);
    page.currentAt = began;
    if (page === shown) draw(offline);
  } finally {
    clearTimeout(watch);
  }
}

async function poll() {
  const page = shown;
  clearTimeout(timer);
  if (!page || page.polling) return;
  const began = Date.now();
  let pause = PAUSE;
  page.polling = true;
  page.again = false;
  try {
    await bringUpToDate(page);
    // A console leaves a slow node most of its time, but one late answer must not make it blind for long.
    pause = Math.min(Math.max(PAUSE, 4 * (Date.now() - began)), LONGEST_PAUSE);
  } catch (error) {
    if (page !== shown) return;
    if (error instanceof SignedOut && !hasEdits()) return askToSignIn(page.linkProblem ?? error.message);
    const advice = error instanceof SignedOut ? " Sign in in another tab to keep your changes." : "";
    page.activity = null;
    showStale(page, inOwnWords(error.message) + advice);
  } finally {
    page.polling = false;
  }
  if (page === shown) timer = setTimeout(poll, page.again ? 0 : document.hidden ? STALE : pause);
}

function refresh() {
  if (shown) Object.assign(shown, { activity: null, again: true });
  poll();
}

addEventListener("hashchange", open);
addEventListener("refresh", refresh);
addEventListener("beforeunload", (event) => hasEdits() && event.preventDefault());
document.addEventListener("visibilitychange", () => document.hidden || refresh());
open();
