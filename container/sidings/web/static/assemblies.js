// Uploads, starts and stops assemblies.

import { stillAsChosen, toBase64 } from "./bytes.js";
import { draw, h } from "./dom.js";
import { actsAs, ask } from "./node.js";
import { acting, action, badge, choose, empty, failureOf, heading, notify, table } from "./parts.js";
import { counted, inOwnWords, moment, size } from "./words.js";

const ARCHIVE_LIMIT = 256 * 2 ** 20;

const versionName = ({ version, source }) => `${source.split("/").at(-1)} ${version.slice(0, 8)}`.trim();

function controls(assembly) {
  const { name, state, units, version, rollback_to: previous } = assembly;
  const states = [state, ...units.map((unit) => unit.state)];
  // The node refuses each of these if another version has been deployed meanwhile.
  const move = (text, verb, goal, done) => {
    async function work() {
      await ask("move", { name, action: verb, version });
      notify(`${done} ${name}.`);
    }
    return action(text, work, "", verb === "stop" ? states.includes("Started") : states.some((each) => each !== goal));
  };
  const risky = (text, operation, consequence, done) => {
    async function work() {
      if (!(await choose(`${text} ${name}?`, consequence, [text], { kind: "danger" }))) return;
      await ask(operation, { name, version });
      notify(`${done} ${name}.`);
    }
    return action(text, work, "quiet");
  };
  const since = previous?.deployed_at ? `, deployed on ${moment(previous.deployed_at)},` : "";
  return h(
    "div.actions",
    previous &&
      risky(
        "Roll back",
        "rollback",
        `${versionName(previous)}${since} comes back with the values that it had. ${versionName(assembly)} is not kept.`,
        "Rolled back",
      ),
    risky(
      "Undeploy",
      "undeploy",
      `${versionName(assembly)} is removed. What waits for it is kept for its return.`,
      "Undeployed",
    ),
    h(
      "div.actions",
      move("Start", "start", "Started", "Started"),
      move("Stop", "stop", "Stopped", "Stopped"),
      move("Shut down", "shutdown", "Shutdown", "Shut down"),
    ),
  );
}

function readValues(text) {
  const pairs = text.split("\n").map((line, index) => {
    const [, name, value] = line.match(/^\s*([^=\s][^=]*?)\s*=\s*(.*?)\s*$/) ?? [];
    if (!name && line.trim()) throw new Error(`Values, line ${index + 1}: write it as NAME=VALUE.`);
    return [name, value];
  });
  return Object.fromEntries(pairs.filter(([name]) => name));
}

async function readArchive(file) {
  if (file.size > ARCHIVE_LIMIT) throw new Error(`${file.name}: an archive may hold at most ${size(ARCHIVE_LIMIT)}.`);
  if (/\.xml$/i.test(file.name)) throw new Error(`${file.name} is not an archive. Zip its folder.`);
  return {
    content: await toBase64(await stillAsChosen(file)),
    label: file.name,
    default_name: file.name.replace(/\.[^.]*$/, ""),
  };
}

function uploadForm() {
  const picker = h("input", { id: "archives", type: "file", multiple: true, required: true });
  const values = h("textarea", {
    id: "values",
    rows: 3,
    spellcheck: "false",
    placeholder: "DropInDirectory=/srv/drop",
  });
  const report = h("pre.report", { role: "status" });
  const clearReport = () => draw(report);

  const onsubmit = acting(async (event) => {
    const texts = (problems) => problems.map((each) => inOwnWords(each.text));
    const say = (tone, ...lines) =>
      Object.assign(report, { className: `report ${tone}`, textContent: lines.join("\n") });
    try {
      const given = {
        values: readValues(values.value),
        archives: await Promise.all([...picker.files].map(readArchive)),
      };
      if (event.submitter?.value === "check") {
        const found = await ask("check", given);
        const errors = found.filter((each) => !each.notice).length;
        const notices = found.length - errors;
        const sum = `${counted(errors, "problem")}${notices ? ` and ${counted(notices, "notice")}` : ""} found.`;
        say(errors ? "bad" : notices ? "warn" : "good", ...texts(found), sum);
      } else {
        const { deployed, notices } = await ask("deploy", given);
        say(notices.length ? "warn" : "good", ...texts(notices), ...deployed.map((name) => `Deployed ${name}.`));
        event.target.reset();
      }
    } catch (error) {
      say("bad", failureOf(error));
    }
  });

  return h(
    "form.card.upload",
    { onsubmit, oninput: clearReport },
    h("h2", "Deploy an assembly"),
    h("p.muted", "It replaces the one of its name. If it cannot run, nothing changes."),
    h("label", { for: "archives" }, "A .yaml file of flows, a JBI archive, or an assembly's folder as a zip"),
    picker,
    h("label", { for: "values" }, "Values of its placeholders, one NAME=VALUE a line. Earlier ones are kept."),
    values,
    h("div.actions", h("button", { value: "check" }, "Check"), h("button.primary", "Deploy")),
    report,
  );
}

export function assembliesPage(root) {
  const list = h("div");
  const hint = h(
    "p.muted",
    "Stop halts an assembly's sources, and its services go on receiving. Shut down halts both, and messages wait.",
  );
  const form = uploadForm();
  // The report of a deployment is out of date once something else is done.
  list.onclick = (event) => void (event.target.closest("button") && draw(form.querySelector(".report")));
  root.append(heading("Assemblies"), list);

  return ({ assemblies }) => {
    if (actsAs("admin") && !form.isConnected) root.append(hint, list, form);
    draw(
      list,
      !assemblies.length && !actsAs("admin") && empty("Nothing is deployed"),
      assemblies.length > 0 &&
        table(assemblies, (each) => each.name, {
          State: (each) => badge(each.failure ? "Failed" : each.state),
          Assembly: (each) => [h("strong", each.name), each.failure && h("p.problem", each.failure)],
          Version: (each) => [
            h("div", versionName(each)),
            each.deployed_at && h("time.muted", moment(each.deployed_at)),
            each.rollback_to && h("div.muted", `Rolls back to ${versionName(each.rollback_to)}`),
          ],
          Units: (each) =>
            each.units.map((unit) =>
              h(
                "div",
                unit.name,
                h("span.muted", ` on ${unit.component} `),
                unit.state !== each.state && badge(unit.state),
              ),
            ),
          ...(actsAs("admin") && { "": controls }),
        }),
    );
  };
}
