// A person's own page: what stillyou holds about them, and a code with which they join a machine.

import { isSignedOut } from "../client/connection.js";
import { METHODS } from "./answers/methods.js";
import { looks, standing } from "./console/events.js";
import { fill, h } from "./lib/dom.js";
import { starting } from "./lib/link.js";
import { loginButton } from "./lib/login.js";
import { auditEntry, facts, templateLine } from "./lib/records.js";
import { signIn, signOut } from "./lib/signing.js";
import { button, copyable, download, exactly, sheet } from "./lib/ui.js";
import { ago, clock, plural, sentence } from "./lib/words.js";

const TITLE = "What stillyou holds about you";
const LATEST = 10; // of a long list; the download has it all

const section = (title, about, ...content) => [h("h3", title), h("p.muted", about), content];
const days = (seconds) => plural(Math.ceil(seconds / 86_400), "day", "days");

const latest = (entries) =>
  entries.length
    ? h(
        "details",
        h("summary", entries.length > LATEST ? `The latest ${LATEST} of ${entries.length}` : `All ${entries.length}`),
        h("ul.events", entries.slice(0, LATEST)),
      )
    : h("p", "There are none.");

const deviceLine = (device) =>
  h(
    "div.row.apart",
    h("div", h("strong", device.label ?? device.device), h("p.muted.small", `Last heard from: ${ago(device.last_seen)}`)),
    standing(device),
  );

const eventLine = ({ event, mark }) =>
  h(
    `li.${looks(event)[1]}`,
    h("div.row.apart", h("strong", looks(event)[0]), h("span.muted.small", exactly(event.time))),
    h("p.muted", sentence(event.detail), mark && ` An operator marked it as the ${mark}'s.`),
  );

function holdings(me) {
  const events = me.devices.flatMap((device) => device.events);
  events.sort((one, other) => new Date(other.event.time) - new Date(one.event.time));
  return [
    h("p.muted", "stillyou keeps measures of how you type and move. It keeps none of what you type, or where you point."),
    facts([
      ["User", me.user],
      ["Name", me.label],
      ["Email", me.email],
      ["Login", me.login],
      ["Sign-on id", me.subject],
      ["Group", me.group],
      ["Answers with", me.methods.map((method) => METHODS[method].name).join(", ")],
    ]),
    section("Your devices", "Whoever uses one is compared with your profile.", me.devices.map(deviceLine)),
    section(
      "Your profile",
      "Statistics of your manner. They are biometric data. An operator can reset or erase them.",
      me.templates.length ? h("div", me.templates.map(templateLine)) : h("p", "Nothing has been learned."),
      me.rejected.map(({ time, lapses }) =>
        h("p", `Measures of the input that raised an alarm at ${clock(time)} are held until ${clock(lapses)}.`),
      ),
    ),
    section(
      "When you were active",
      "For each day, how much input and how many alarms each device had.",
      h("p", `Days on record: ${new Set(me.counts.map(({ day }) => day)).size}.`),
    ),
    section(
      "Events",
      `Alarms and other changes, kept for ${days(me.keep_events)}. An alarm has coarse traits, such as your usual pace.`,
      latest(events.map(eventLine)),
    ),
    section(
      "Who has looked, or acted",
      `This trail is kept for ${days(me.keep_audit)}.`,
      latest(me.audit.map((entry) => auditEntry(entry))),
    ),
  ];
}

function controls(session) {
  const [result, problem] = [h("div.stack"), h("p.problem", { role: "alert" })];
  const trying = (label, act, look) =>
    button(
      label,
      async () => {
        problem.textContent = "";
        await act().catch((error) => {
          if (isSignedOut(error)) location.reload();
          problem.textContent = `That was not done: ${error.message}.`;
        });
      },
      look,
    );
  async function invite() {
    const { command, expires } = await session.call("POST", "me/code");
    fill(result, copyable("Run this on it", command), h("p.muted.small", `It works once, until ${clock(expires)}.`));
  }
  return [
    h(
      "div.row.wrap",
      trying("Download it all", async () => download(`stillyou-${session.name}.json`, await session.call("GET", "me"))),
      trying("Join a laptop", invite),
      trying("Sign out", () => signOut(session), "quiet"),
    ),
    result,
    problem,
  ];
}

const card = sheet();
document.body.classList.add("roomy");
const { session, complaint } = await signIn(card, "person", "sso/person");
const me = session?.scope === "person" && (await starting(card, () => session.call("GET", "me")).catch(() => null));
if (me) fill(card, h("h1", TITLE), controls(session), holdings(me));
else
  fill(
    card,
    h("h1", TITLE),
    h("p.problem", { role: "alert" }, complaint),
    loginButton("Sign in", { fresh: true }),
    h("p.muted", "Your administrator can give you a link to this page."),
  );
