// The stillyou browser client. stillyou.d.ts describes it, and client/ holds its parts.

import { connect, wasCutOff } from "./client/connection.js";
import { challengeDialog } from "./client/dialog.js";
import { captureKeys } from "./client/keys.js";
import { captureMotion } from "./client/motion.js";
import { outbox } from "./client/outbox.js";
import { capturePointer } from "./client/pointer.js";
import { rememberPasswords } from "./client/privacy.js";
import { follow } from "./client/updates.js";

const SEND_EVERY = 1000; // ms
const ANSWER_PATIENCE = 40_000; // a photo may be slow to send and to check

// For each kind of input, what starts its capture. An option of the same name turns it on or off.
const CAPTURES = { keys: captureKeys, motion: captureMotion, pointer: capturePointer };
const ON_BY_DEFAULT = ["keys", "motion"];

/** Start guarding this page. `token` is an async function that gives `{ name, token }`; it is called again as needed. */
export function watch({ token, url = new URL(import.meta.url).origin, dialog, passkeys = dialog, ...options }) {
  const running = new AbortController();
  const { signal } = running;
  const on = (type, listener) => addEventListener(type, listener, { capture: true, signal });
  const connection = connect(url, token);
  options.onerror ??= (error) => console.warn("stillyou:", error);

  const tell = (callback) => (value) => {
    try {
      if (!signal.aborted) options[callback]?.(value);
    } catch (error) {
      reportError(error);
    }
  };

  const guard = {
    state: null,
    flush: () => input.flush(true),
    answer: (method, sample) =>
      connection.post("in/answer", { challenge: guard.state?.challenge?.id, method, sample }, ANSWER_PATIENCE),
    claim: (mine) => connection.post("in/claim", { mine }),
    challengeUrl: async () => (await connection.post("links", {})).url.replace("#", passkeys ? "?passkeys#" : "#"),
    allowMotion: async () => ((await globalThis.DeviceMotionEvent?.requestPermission?.()) ?? "granted") === "granted",
    stop() {
      clearInterval(timer);
      running.abort();
    },
  };

  const cover = dialog && challengeDialog(guard, { on, signal, secondFactor: options.secondFactor });
  const retellState = follow(connection, {
    on,
    signal,
    passkeys,
    onstate(state) {
      guard.state = state;
      if (cover) cover(state);
      tell("onstate")(state);
    },
    onevent: tell("onevent"),
    onerror: tell("onerror"),
  });

  rememberPasswords(on, signal);
  const wanted = Object.entries(CAPTURES).filter(([kind]) => options[kind] ?? ON_BY_DEFAULT.includes(kind));
  const sources = new Map(wanted.map(([kind, capture]) => [kind, capture(on, guard)]));
  const input = outbox(connection, sources, {
    signal,
    onsent: tell("onsent"),
    onerror(error) {
      if (!wasCutOff(error)) tell("onerror")(error);
      if (!error.status) retellState(); // which fails too in an outage, and tells when it is over
    },
  });
  const timer = setInterval(input.flush, SEND_EVERY);
  on("visibilitychange", () => document.hidden && guard.flush());
  on("pagehide", input.sendAllAtOnce);
  return guard;
}
