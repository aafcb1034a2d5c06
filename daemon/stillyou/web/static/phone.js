// The page that a phone's QR code opens.

import { watch } from "../stillyou.js";
import { Session } from "./api.js";
import { badge, button, copyable, fill, h, level, outcome, patch, percent, sentence, sheet } from "./ui.js";

function connect(session) {
  const [status, problem] = [h("div.stack"), h("p.problem", { role: "alert" })];
  const onstate = (state) => {
    const { name, value, bar } = level(state);
    problem.textContent = "";
    patch(
      status,
      h("div.row.apart", badge(state.state), h("span.muted", `${percent(value)} ${name}`)),
      bar,
      state.unscorable &&
        h("p.notice", "This motion is not scored yet. Ask an operator to vouch for you, then walk for a few minutes."),
    );
  };
  const onerror = (error) => (problem.textContent = sentence(error.message));
  const options = { token: () => session, keys: false, onstate, onerror };
  const looking = watch({ ...options, motion: false });

  async function start({ target }) {
    if (!(await looking.allowMotion())) return onerror(new Error("this page may not read the motion sensors"));
    looking.stop();
    watch(options);
    navigator.wakeLock?.request().catch(() => {});
    Object.assign(target, { disabled: true, textContent: "Sending while this page is in view" });
  }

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
  );
}

const card = sheet();
try {
  const session = await Session.open("phone");
  if (!session) throw new Error("it works once, and for an hour. Ask for a new one");
  connect(session);
} catch (error) {
  fill(card, outcome("paused", "This link does not work", sentence(error.message)));
}
