// Try it: this page plays the site, its server and the operator, for one throwaway device.

import { watch } from "../stillyou.js";
import { answering } from "./answering.js";
import { Session } from "./api.js";
import { chart } from "./chart.js";
import { setUp } from "./methods.js";
import { shell } from "./shell.js";
import { badge, button, dialog, fill, h, level, outcome, patch, percent, unscorable } from "./ui.js";

const LINES = `The ferry left before dawn, and the harbour lights slid away behind us.
Nobody on board said much until the cook came round with bread and hot tea.
By the middle of the morning we could see the island, low and green in the haze.
There is one road on it, and it runs from the pier to the old weather station.
We walked there slowly, stopping now and then to look back over the water.
The door was open, and a grey cat was asleep on a pile of yellow charts.
Someone had written down the wind and the rain every day for sixty years.
You could tell when the keeper changed, because the handwriting changed too.
One of them pressed hard and never crossed a thing out; another was always in a hurry.
After an hour we knew them all apart without reading a single name.
It began to rain, so we stayed inside and shared what was left of the bread.
When the sky cleared we added one more line to the book and shut the door.
The boat was late, but the evening was warm and none of us minded waiting.
On the way home the sea was so still that the stars stood upright in it.`.split("\n");

const { session, full, main, trouble } = await shell();
if (!full) location.replace("/");
const name = sessionStorage.getItem("try") ?? `try-${crypto.randomUUID().slice(0, 6)}`;
sessionStorage.setItem("try", name);

const [steps, status, graph, side] = [h("ol.steps"), h("div.stack"), h("div.stack"), h("aside.card.stack")];
const prompt = h("p.prompt", { id: "prompt" }, LINES[0]);
const text = h("textarea", {
  rows: 3,
  "aria-label": "Type here",
  "aria-describedby": "prompt",
  placeholder: "Type here…",
  spellcheck: "false",
  oninput: advance,
});
let line = 0;
let scene, offered, device;

function advance() {
  if (!text.value.endsWith("\n") && text.value.length <= LINES[line].length) return;
  if (!/\s$/.test(text.value)) return;
  prompt.textContent = LINES[(line = (line + 1) % LINES.length)];
  text.value = "";
}

const advice = (title, ...words) => [
  h("h2", title),
  words.map((part) => (part instanceof Node ? part : h("p.muted", part))),
];
const why = () => device.events.find(({ event }) => event.type === "reauth")?.why;

async function offerMethods() {
  const { url } = await session.call("POST", `devices/${name}/links`, { page: "setup" });
  const setting = new Session(await new Session({ token: url.split("#")[1] }).call("POST", "session"));
  await setUp(
    side,
    setting,
    () => "Enrolled. Now choose an answer",
    (any) => {
      sessionStorage.setItem("offered", (offered = name));
      if (any) sessionStorage.setItem("answers", name);
      draw();
      text.focus();
    },
  );
}

const unlock = () => session.call("POST", `devices/${name}/clear`, { learn: false }).then(() => text.focus(), trouble);

const SCENES = {
  enrolling: () =>
    fill(
      side,
      advice(
        "Type until the bar is full",
        "Copy the lines, or write whatever you like. It takes two to four minutes.",
        "Type as you always do, slips and all. stillyou learns your rhythm, and keeps none of your words.",
      ),
    ),
  offering: () => offerMethods().catch(trouble),
  trusted: () =>
    fill(
      side,
      advice(
        "Now hand the keyboard over",
        "Type on, and trust should stay high. Then let a friend type a few lines, and watch it fall.",
        "Alone? Type with one finger.",
        button("Set up a PIN or signature", () => draw((offered = null))),
      ),
    ),
  learning: () =>
    fill(
      side,
      outcome(
        "trusted",
        "It is you",
        "stillyou learns from what follows a passed answer, so type a few lines yourself before you hand over again.",
      ),
    ),
  locked: () =>
    fill(
      side,
      outcome(
        "locked",
        "Locked",
        "No typing, PIN or signature clears a lock. That takes the site's own login, or an operator.",
      ),
      button("Unlock as the operator", unlock, "primary"),
    ),
  paused: () => fill(side, outcome("paused", "Paused", "Nothing is scored until the pause ends.")),
};

function sceneOf({ state, events }) {
  if (state !== "trusted") return state;
  if (offered !== name) return "offering";
  const cleared = events[0]?.event;
  return cleared?.by === "owner" && new Date(device.last_evidence) < new Date(cleared.time) ? "learning" : "trusted";
}

function draw() {
  const next = sceneOf(device);
  if (next === "challenged") {
    const node = challenge(device);
    if (!node.isConnected) fill(side, node);
  } else if (next !== scene) SCENES[next]();
  scene = next;
  side.className = `card stack side ${scene}`;
  text.disabled = scene === "locked";

  const at = { enrolling: 0, offering: 1 }[scene] ?? 2;
  const isDone = (index) => index < at && (index !== 1 || sessionStorage.getItem("answers") === name);
  patch(
    steps,
    ["Enrol", "Set a PIN", "Hand over"].map((label, index) =>
      h(isDone(index) ? "li.done" : "li", { "aria-current": index === at && "step" }, label),
    ),
  );
  const { name: measure, value, bar } = level(device);
  patch(
    status,
    h(
      "div.row.apart",
      h("p.figure", h("strong", percent(value)), ` ${measure}`),
      h("span", { role: "status" }, badge(device.state)),
    ),
    bar,
    unscorable(device),
  );
  const events = device.events.map(({ event }) => event).reverse();
  patch(
    graph,
    scene !== "enrolling" &&
      chart(device.timeline.slice(-60), events, {
        width: status.clientWidth,
        height: 190,
        empty: "Type on, and trust is drawn here",
      }),
    device.challenge && why() && h("p", h("strong", "Why: "), why()),
  );
}

let turn = 0;
async function refresh() {
  const mine = ++turn;
  try {
    const fresh = await session.call("GET", `devices/${name}`);
    if (mine !== turn) return;
    device = fresh;
    trouble(null);
    draw();
  } catch (error) {
    trouble(error);
  }
}

const startOver = () =>
  dialog("Start over?", h("p.muted", `This erases ${name}, with all that it has learned.`), {
    action: "Erase and start over",
    look: "danger",
    async act() {
      guard.stop();
      await session.call("DELETE", `devices/${name}`);
      sessionStorage.removeItem("try");
      location.reload();
    },
  });

offered = sessionStorage.getItem("offered");
// The text keeps the focus when a PIN pad appears. Digits go to the pad, before the text or the client can see them.
function divertDigits(event) {
  const pad = side.querySelector(".pin");
  if (!pad || event.target !== text || !/^\d$/.test(event.key)) return;
  event.stopImmediatePropagation();
  pad.focus();
  pad.onkeydown(event);
}
addEventListener("keydown", divertDigits, { capture: true });
const token = () => session.call("POST", `devices/${name}/tokens`, { user: name });
const guard = watch({ token, motion: false, onstate: refresh, onerror: trouble });
const challenge = answering(guard, "No PIN or signature is set up, so this runs out into a lock.");
addEventListener("resize", () => device && draw());
fill(
  main,
  h("div.row.heading", h("h1", "Try it"), steps),
  h("div.columns.try", h("section.card.stack", status, prompt, text, graph), side),
  h(
    "div.row.wrap",
    h("a.button", { href: `/#/devices/${name}` }, "See it in the console"),
    button("Start over", startOver, "quiet"),
  ),
);
text.focus();
