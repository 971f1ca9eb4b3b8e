// The picture of the deployed services and the flows between them.

import { h } from "./dom.js";
import { arrange } from "./layout.js";
import { actsAs, ask } from "./node.js";
import { acting, badge, choose, facts, link, notify, toneOf } from "./parts.js";
import { age, number, serviceOf } from "./words.js";

const NARROWEST = 160;
const WIDEST = 250;
const GAP = 48;
const HEIGHT = 84;
const MARGIN = 22;

function stateOf({ paused, down, state }) {
  return paused ? "Paused" : down ? "Down" : state;
}

/** The steps of a flow share one service, and its units are named `flow:step`. */
const isInFlow = ({ service, unit }) => service.startsWith("{urn:sidings:flows}") && unit.includes(":");

function endpointBox(endpoint) {
  const { name, role, component, steps = {}, waiting, held } = endpoint;
  const isSource = role === "consumer";
  const passed = (isSource && steps.accepted) || (steps.done ?? 0) + (steps.replied ?? 0);
  return {
    name,
    title: isInFlow(endpoint) ? endpoint.unit : isSource ? name : serviceOf(name),
    kind: `${component} ${isSource ? "source" : `in ${endpoint.assembly}`}`,
    state: stateOf(endpoint),
    // A source that listens passes calls straight on, and takes no steps of its own.
    passed:
      isSource && !passed && endpoint.urls.length ? "listening" : `${number(passed)} ${isSource ? "taken in" : "done"}`,
    waiting: waiting + (endpoint.untaken ?? 0),
    held,
    outputs: endpoint.outputs,
    onclick: acting(() => describe(endpoint)),
  };
}

function boxesOf(status) {
  const boxes = new Map(status.endpoints.map((each) => [each.name, endpointBox(each)]));
  const foreign = (name, kind, waiting) =>
    boxes.get(name) ?? boxes.set(name, { name, title: serviceOf(name), kind, waiting, outputs: [], to: [] }).get(name);
  const elsewhere = status.link ? "on another site" : "not deployed here";
  for (const { target, waiting } of status.unprovided) foreign(target, elsewhere).waiting = waiting;
  for (const box of boxes.values()) box.to = [...new Set(box.outputs.map((each) => foreign(each.to, elsewhere)))];
  for (const { name, waiting, readers, sender } of status.queues) {
    const queue = Object.assign(foreign(`queue:${name}`, "embedded queue", waiting), { title: name });
    queue.to = readers.map((reader) => boxes.get(reader)).filter(Boolean);
    boxes.get(sender)?.to.push(queue);
  }
  return [...boxes.values()];
}

async function describe(endpoint) {
  const { name, paused, waiting, held, down } = endpoint;
  const lines = (texts) => texts.length > 0 && texts.map((text) => h("div", text));
  const body = facts([
    ["State", badge(stateOf(endpoint))],
    ["Down", down && `For ${age(down.since)}: ${down.reason}`],
    ["Warnings", lines(endpoint.warnings)],
    ["Unit", `${endpoint.assembly}/${endpoint.unit} (${endpoint.component})`],
    ["Service", endpoint.service],
    ["Served at", lines(endpoint.urls)],
    ["Sends to", lines(endpoint.outputs.map((each) => `${each.name}: ${each.to}`))],
    [
      "Steps",
      Object.entries(endpoint.steps ?? {})
        .map(([outcome, count]) => `${number(count)} ${outcome}`)
        .join(", "),
    ],
    ["Waiting", waiting > 0 && `${number(waiting)}, the oldest for ${age(endpoint.oldest)}`],
    ["Not taken in", endpoint.untaken > 0 && number(endpoint.untaken)],
  ]);
  const turn = paused ? "Resume" : "Pause";
  const answers = [held > 0 && `See ${number(held)} held`, actsAs("operator") && turn].filter(Boolean);
  const answer = await choose(name, body, answers, { kind: "", leave: "Close" });
  if (answer === turn) {
    await ask("pause", { endpoint: name, paused: !paused });
    notify(`${paused ? "Resumed" : "Paused"} ${name}.`);
  } else if (answer) {
    location.hash = link("held", { endpoint: name });
  }
}

/** Places one island's boxes below `top`. Its flow runs across the `room`, or down it where that is too narrow. */
function place(boxes, room, top) {
  const first = Math.min(...boxes.map((box) => box.row));
  const [columns, rows] = [(box) => box.column, (box) => box.row - first].map((at) => Math.max(...boxes.map(at)) + 1);
  const widthFor = (count) => Math.min(Math.floor((room + GAP) / count) - GAP, WIDEST);
  const downwards = widthFor(columns) < NARROWEST || room < 560;
  const isSingleFile = downwards && (widthFor(rows + 0.25) < NARROWEST || room < 560);
  const width = isSingleFile ? Math.min(room - GAP, WIDEST) : widthFor(downwards ? rows + 0.25 : columns);
  boxes.sort((a, b) => a.column - b.column || a.row - b.row);
  boxes.forEach((box, index) => {
    const row = box.row - first;
    const [across, down] = isSingleFile ? [0, index] : downwards ? [row, box.column] : [box.column, row];
    Object.assign(box, { width, downwards, x: across * (width + GAP), y: top + down * (HEIGHT + MARGIN) });
  });
  return Math.max(...boxes.map((box) => box.y)) + HEIGHT + MARGIN;
}

/** `room` is the width, in pixels. */
export function diagram(status, room) {
  const boxes = boxesOf(status);
  arrange(boxes);
  const islands = [...Map.groupBy(boxes, (box) => box.island).values()];
  const whole = { width: room, height: islands.reduce((top, island) => place(island, room, top), 0) - MARGIN / 2 };
  boxes.sort((a, b) => a.y - b.y || a.x - b.x);
  const arrows = boxes.flatMap((box) =>
    box.to.map((target) =>
      h("path", { d: (box.downwards ? arrowDown : arrowAcross)(box, target), class: target.state === "Down" && "bad" }),
    ),
  );
  return h(
    "div.diagram",
    h(
      "div",
      { style: { width: `${whole.width}px` } },
      h("svg", { ...whole, "aria-hidden": "true" }, arrows),
      boxes.map(drawBox),
    ),
  );
}

function arrowAcross(from, to) {
  const [x, y, endX, endY] = [from.x + from.width, from.y + HEIGHT / 2, to.x - 1, to.y + HEIGHT / 2];
  const head = "m-7 -5l7 5l-7 5";
  if (to.column === from.column + 1)
    return `M${x} ${y}C${x + GAP / 2} ${y} ${x + GAP / 4} ${endY} ${endX - 8} ${endY}h8${head}`;
  // Any other passes through the gap under a row, and so behind no box.
  const under = Math.max(y, endY) + (HEIGHT + MARGIN) / 2 - 2;
  return `M${x} ${y}h12V${under}H${endX - 16}V${endY}H${endX}${head}`;
}

function arrowDown(from, to) {
  const [x, y, endX] = [from.x + from.width / 2, from.y + HEIGHT, to.x + to.width / 2];
  if (to.y === y + MARGIN) return `M${x} ${y}v${MARGIN / 3}H${endX}V${to.y - 1}m-5 -7l5 7l5 -7`;
  // Any other goes down the gap beside its target, and so behind no box.
  const side = to.x + to.width;
  const beside = side + 16 + (to.column % 4) * 7;
  const start = from.x === to.x ? `M${side} ${y - HEIGHT / 2 + 8}` : `M${x} ${y}v${MARGIN / 3}`;
  return `${start}H${beside}V${to.y + HEIGHT / 2 - 8}H${side + 1}m7 -5l-7 5l7 5`;
}

function drawBox({ name, title, kind, state, passed, waiting, held, outputs, onclick, x, y, width }) {
  const style = { left: `${x}px`, top: `${y}px`, width: `${width}px`, height: `${HEIGHT}px` };
  return h(
    onclick ? "button.box" : "div.box.foreign",
    { "data-key": name, title: name, class: state && toneOf(state), style, onclick },
    h("strong", title),
    h("span.muted", state && state !== "Started" && [h("b", state), " · "], kind),
    h(
      "span.counts",
      held > 0 && badge("held", `${number(held)} held`),
      waiting > 0 && badge("waiting", `${number(waiting)} waiting`),
      passed && h("span", passed),
    ),
    outputs.length > 0 && h("span.unseen", `Sends to ${outputs.map((each) => each.to).join(", ")}`),
  );
}
