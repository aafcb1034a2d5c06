// The page that a phone's QR code opens.

import { isSignedOut } from "../client/connection.js";
import { watch } from "../stillyou.js";
import { Session } from "./lib/api.js";
import { fill, h, patch } from "./lib/dom.js";
import { deadLink, starting } from "./lib/link.js";
import { badge, button, copyable, level, outcome, sheet } from "./lib/ui.js";
import { percent, sentence } from "./lib/words.js";

const SILENT_AFTER = 4000; // ms without a message that the daemon took

function connect(session) {
  const [status, problem] = [h("div.stack"), h("p.problem", { role: "alert" })];
  const sending = h("p.muted.centred", { role: "status" });
  let guard, silence;

  function onstate(state) {
    const { name, value, bar } = level(state);
    problem.textContent = "";
    patch(
      status,
      h("div.row.apart", badge(state.state), h("span.muted", `${percent(value)} ${name}`)),
      bar,
      state.unscorable && h("p.notice", "This motion is not being scored. An operator can see why in the console."),
    );
  }
  function onerror(error) {
    problem.textContent = sentence(error.message);
    if (!isSignedOut(error)) return;
    guard.stop();
    fill(card, outcome("paused", "This link has ended", "Nothing is being sent. Ask for a new link."));
  }
  function expectData(text) {
    sending.textContent = text;
    clearTimeout(silence);
    silence = setTimeout(() => {
      sending.textContent = `Nothing is being sent${problem.textContent ? "." : ": no motion sensor gives data."}`;
    }, SILENT_AFTER);
  }
  function listen(motion) {
    const onsent = () => expectData("Sending while this page is in view.");
    guard?.stop();
    guard = watch({ token: () => session, keys: false, motion, onstate, onerror, onsent });
  }
  async function start({ target }) {
    if (!(await guard.allowMotion())) return onerror(new Error("this page may not read the motion sensors"));
    listen(true);
    navigator.wakeLock?.request().catch(() => {});
    target.remove();
    expectData("Waiting for the sensors…");
  }

  listen(false);
  fill(
    card,
    h("h2", `Connect ${session.name}`),
    status,
    problem,
    h("h3", "With the Sensor Logger app"),
    h(
      "p.muted",
      "Turn on Accelerometer, Gravity and Gyroscope. Give HTTP Push these two values, then start a recording and walk.",
    ),
    copyable("Push URL", `${location.origin}/v1/devices/${session.name}/in/sensor-logger`),
    copyable("Authorization header", `Bearer ${session.token}`),
    h("h3", "Or from this page"),
    button("Send this phone's motion", start),
    sending,
  );
}

const card = sheet();
const session = await starting(card, () => Session.open("phone"));
if (session?.scope === "phone") connect(session);
else fill(card, deadLink());
