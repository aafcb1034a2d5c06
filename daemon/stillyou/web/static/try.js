// Try it: this page plays the site, its server and the operator, for one throwaway device.

import { watch } from "../stillyou.js";
import { alarm, present } from "./answers/alarm.js";
import { passkeysWork } from "./answers/passkey.js";
import { offers, setUp } from "./answers/setting.js";
import { chart } from "./console/chart.js";
import { dialog } from "./console/dialog.js";
import { shell } from "./console/shell.js";
import { Session } from "./lib/api.js";
import { fill, h, patch } from "./lib/dom.js";
import { badge, button, level, outcome, unscorable } from "./lib/ui.js";
import { percent } from "./lib/words.js";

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

const UNMADE = { state: "enrolling", progress: 0, events: [], timeline: [] };

const { session, full, main, trouble, attempt } = await shell();
if (!full) location.replace("/");
const name = sessionStorage.getItem("try") ?? `try-${crypto.randomUUID().slice(0, 6)}`;
sessionStorage.setItem("try", name);

const [steps, status, graph, foot] = [h("ol.steps"), h("div.stack"), h("div.stack"), h("div.row.wrap")];
const [side, stage] = [h("aside.card.stack"), h("div.stack")];
const prompt = h("p.prompt", { id: "prompt" }, LINES[0]);
const text = h("textarea", {
  rows: 3,
  "aria-label": "Type here",
  "aria-describedby": "prompt",
  placeholder: "Type here…",
  spellcheck: "false",
  onkeydown: (event) => void (event.key.length === 1 && startGuarding()),
  oninput: advance,
});
const clicking = h("input", { type: "checkbox", onchange: withPointer });
const target = h("button.target", { type: "button", "aria-label": "Click me", onclick: moveTarget });
const lawn = h("div.lawn", { hidden: true }, target);
let [line, device, methods, alarmView] = [0, UNMADE, [], {}];
let scene, guard;

function advance() {
  if (!text.value.endsWith("\n") && text.value.length <= LINES[line].length) return;
  if (!/\s$/.test(text.value)) return;
  prompt.textContent = LINES[(line = (line + 1) % LINES.length)];
  text.value = "";
}

/** The pointer is captured only once it is asked for, as on a site. */
function withPointer() {
  lawn.hidden = !clicking.checked;
  guard?.stop();
  guard = undefined;
  startGuarding();
}

function moveTarget() {
  Object.assign(target.style, { left: percent(0.9 * Math.random()), top: percent(0.8 * Math.random()) });
}

const advice = (title, ...words) => [h("h2", title), words.map((part) => h("p.muted", part))];
const why = () => device.events.find(({ event }) => event.type === "reauth")?.why;

function setOffered(offered) {
  sessionStorage.setItem("offered", offered ? name : "");
  return refresh();
}

async function offerMethods() {
  const { url } = await session.call("POST", `devices/${name}/links`, { page: "setup" });
  const setting = await Session.of(url.split("#")[1]);
  const offered = await offers(setting);
  if (scene === "offering") setUp(stage, setting, offered, "Enrolled. Now choose an answer", () => setOffered(true));
}

const unlock = () =>
  attempt("The lock was not ended", () => session.call("POST", `devices/${name}/clear`, { learn: false }));

// What the card beside the text shows, other than an alarm.
const SCENES = {
  enrolling: () =>
    advice(
      "Type until the bar is full",
      "Copy the lines, or write whatever you like. It takes two to four minutes.",
      "Type as you always do, slips and all. stillyou learns your rhythm, and keeps none of your words.",
      "The pointer can enrol you too, but it takes about eight minutes, and is slower to notice a stranger.",
    ),
  offering: () => void attempt("The set-up could not be opened", offerMethods),
  trusted: () => [
    alarmView.node,
    advice(
      "Now hand the keyboard over",
      "Type on, and trust should stay high. Then let a friend type a few lines, and watch it fall.",
      "Alone? Type with one finger.",
    ),
    button("Set up a way to answer", () => setOffered(false)),
  ],
  paused: () => outcome("paused", "Paused", "Nothing is scored until the pause ends."),
};

function sceneNow() {
  if (alarmView.phase === "question") return "question";
  if (alarmView.phase === "challenge") return guard.state.state;
  if (device.challenge) return "trusted"; // the guard's state is the newer, or is about to say the same
  return device.state === "trusted" && sessionStorage.getItem("offered") !== name ? "offering" : device.state;
}

function drawSide() {
  const before = scene;
  scene = sceneNow();
  text.disabled = scene === "locked";
  if (scene in SCENES) {
    if (scene !== before) fill(stage, SCENES[scene]());
    if (scene !== before && scene !== "offering") text.focus();
  } else if (alarmView.node) {
    present(stage, alarmView.node, { focus: scene === "question" }); // whoever raised the alarm may type on
  }
  side.className = `card stack side ${scene}`;
  unlocking.hidden = scene !== "locked";
}

function draw() {
  drawSide();
  const at = { enrolling: 0, offering: 1 }[scene] ?? 2;
  const done = [at > 0, methods.length > 0, false];
  patch(
    steps,
    ["Enrol", "Set a PIN", "Hand over"].map((label, index) =>
      h(done[index] ? "li.done" : "li", { "aria-current": index === at && "step" }, label),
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
  const size = { width: status.clientWidth, height: 190 };
  patch(
    graph,
    device.state !== "enrolling" &&
      chart(device.timeline.slice(-60), events, { ...size, empty: "Type on, and trust is drawn here" }),
    device.challenge && why() && h("p", h("strong", "Why: "), why()),
  );
  foot.hidden = device === UNMADE;
}

let turn = 0;
async function refresh() {
  const mine = ++turn;
  try {
    const read = await Promise.all([`devices/${name}`, `users/${name}`].map((path) => session.call("GET", path)));
    if (mine !== turn) return;
    [device, { methods }] = read;
    trouble(null);
    startGuarding();
    draw();
  } catch (error) {
    if (error.status !== 404) trouble(error);
  }
}

function beginAnew() {
  guard.stop();
  sessionStorage.removeItem("try");
  location.reload();
}

/** The device is made by the first key, or by asking for the pointer. Once it has been erased, no token may bring it back. */
function startGuarding() {
  if (guard) return;
  guard = watch({
    token: () => session.call("POST", `devices/${name}/tokens`, device === UNMADE ? { user: name } : {}),
    motion: false,
    pointer: clicking.checked,
    passkeys: passkeysWork,
    onstate(state) {
      view.onstate(state);
      refresh();
    },
    onevent: (event) => view.onevent(event),
    onerror: (error) => (error.status === 404 ? beginAnew() : trouble(error)),
  });
  const view = alarm(guard, "A site would now ask for its own second factor.", (latest) => draw((alarmView = latest)));
}

const startOver = () =>
  dialog("Start over?", h("p.muted", `This erases ${name}, with all that it has learned.`), {
    action: "Erase and start over",
    look: "danger",
    act: () => session.call("DELETE", `users/${name}`).then(beginAnew),
  });

const pointing = h("label.row", clicking, "Use the pointer too, and chase a dot with it");
const unlocking = button("Unlock as the operator", unlock);
fill(side, stage, unlocking);
fill(
  foot,
  h("a.button", { href: `/#/devices/${name}` }, "See it in the console"),
  button("Start over", startOver, "quiet"),
);
fill(
  main,
  h("div.row.heading", h("h1", "Try it"), steps),
  h("div.columns.try", h("section.card.stack", status, prompt, text, pointing, lawn, graph), side),
  foot,
);
addEventListener("resize", draw);
draw();
refresh();
