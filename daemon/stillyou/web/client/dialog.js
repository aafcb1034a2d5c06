// The dialog that covers a site while its device is challenged or locked. The daemon's own page, in a frame, takes
// the answer, so that no PIN passes through the site.

import { PATIENCE, backOff } from "./connection.js";

const STYLE = `
  :host { all: initial; }
  dialog { box-sizing: border-box; width: min(400px, 100vw - 16px); max-width: none; max-height: calc(100dvh - 16px);
    padding: 0; border: 0; border-radius: 14px; outline: none; color-scheme: light dark; text-align: center;
    background: light-dark(#fff, #171a24); color: light-dark(#171a26, #eceef5); font: 15px/1.5 Inter, system-ui, sans-serif; }
  dialog::backdrop { background: #0b0d1499; backdrop-filter: blur(8px); }
  iframe { display: block; width: 100%; height: 0; border: 0; }
  p { margin: 20px; }
  p:empty, [hidden] { display: none; }
  button { width: calc(100% - 40px); margin-bottom: 20px; padding: 8px 14px; border-radius: 9px; cursor: pointer;
    border: 1px solid light-dark(#c5cad8, #454c63); background: none; color: inherit; font: inherit; font-weight: 500; }
  button.only { border-color: transparent; background: #4f46e5; color: #fff; }
  button:disabled { opacity: 0.5; }`;
const TITLE = "Is it still you?";
const LOOK_EVERY = 250; // ms

const element = (tag, properties) => Object.assign(document.createElement(tag), properties);

/** A dialog in a shadow root, out of reach of the site's styles. Its own are not inline, which a policy may forbid. */
function build() {
  const [host, sheet] = [element("stillyou-dialog"), new CSSStyleSheet()];
  const box = element("dialog", { ariaLabel: TITLE, tabIndex: -1, closedBy: "none" });
  const [note, problem] = [element("p", { role: "status" }), element("p", { role: "alert" })];
  const otherWay = element("button", { textContent: "Confirm another way" });
  sheet.replaceSync(STYLE);
  box.append(note, problem, otherWay);
  host.attachShadow({ mode: "open" }).append(box);
  host.shadowRoot.adoptedStyleSheets = [sheet];
  return { host, box, note, problem, otherWay };
}

/** The page that an address names. A server may add a slash, and a router may keep the page after the `#`. */
const pageOf = ({ origin, pathname, hash }, routed) =>
  [origin + pathname, routed ? hash.split("?")[0] : ""].map((part) => part.replace(/\/$/, "")).join("");

/** Whether this is the site's second-factor page, which the dialog must leave usable. */
function isAt(secondFactor) {
  if (typeof secondFactor !== "string") return false;
  const [wanted, here] = [new URL(secondFactor, location.href), new URL(location.href)];
  const isWayBack = (value) => /^(\/|https?:)/.test(value); // as in `next=/cart`, which differs on each page
  const fits = ([name, value]) => isWayBack(value) || here.searchParams.get(name) === value;
  return pageOf(wanted, wanted.hash) === pageOf(here, wanted.hash) && [...wanted.searchParams].every(fits);
}

/** Gives the function to call with each state. `secondFactor` is an address, or a function, or missing. */
export function challengeDialog(guard, { on, signal, secondFactor }) {
  const { host, box, note, problem, otherWay } = build();
  let alarm; // aborted when the alarm ends
  let frame, phase, lingering;

  /** Load the challenge page, and again until it reports that it runs. */
  async function load({ signal: ended }) {
    frame?.remove();
    [frame, phase, note.textContent] = [null, null, `${TITLE} Connecting…`];
    for (let failures = 0; !ended.aborted && !phase; failures++) {
      const src = await guard.challengeUrl().catch(() => null);
      if (ended.aborted || phase) return;
      if (src) {
        frame?.remove();
        box.prepend((frame = element("iframe", { src, title: TITLE, allow: "camera; publickey-credentials-get" })));
        await new Promise((wake) => setTimeout(wake, PATIENCE));
      }
      if (ended.aborted || phase) return;
      note.textContent = `${TITLE} There is no connection to ask over. Trying again…`;
      await backOff(failures);
    }
  }

  function show() {
    if (!host.isConnected) document.body.append(host);
    box.close(); // one that was taken out of the page is open, but no longer modal
    box.showModal();
    box.focus(); // not the button, which whoever is typing would press
  }

  function close() {
    clearTimeout(lingering);
    box.close();
    frame?.remove();
    host.remove();
    frame = phase = null;
  }

  /** Once the alarm has ended, the page in the frame may still have "Was that you?" to ask. */
  function closeWhenDone() {
    clearTimeout(lingering);
    otherWay.hidden = true;
    if (phase === "challenge")
      lingering = setTimeout(close, PATIENCE); // it has yet to hear of the end
    else if (phase !== "question") close();
  }

  on("message", ({ source, data }) => {
    if (!frame || source !== frame.contentWindow || !data?.stillyou) return;
    const before = phase;
    [phase, note.textContent, frame.style.height] = [data.stillyou.phase, "", `${data.stillyou.height}px`];
    if (!alarm) closeWhenDone();
    else if (phase === "expired") load(alarm);
    if (phase !== before && document.activeElement === host) frame?.focus();
  });

  // Only on a click, so that no tab sends a code, or leaves its page, by itself.
  otherWay.onclick = async () => {
    if (typeof secondFactor === "string") return location.assign(secondFactor);
    [otherWay.disabled, problem.textContent] = [true, ""];
    try {
      await secondFactor({ signal: alarm.signal });
    } catch (error) {
      problem.textContent = error.message;
    }
    otherWay.disabled = false;
  };
  box.onclose = () => alarm && !box.open && show(); // Escape, where `closedBy` is unknown

  function onstate({ challenge, enforce }) {
    if (!challenge || !enforce || isAt(secondFactor)) {
      alarm?.abort();
      alarm = null;
      return challenge && enforce ? close() : closeWhenDone();
    }
    clearTimeout(lingering);
    otherWay.hidden = !secondFactor;
    otherWay.className = challenge.methods.length ? "" : "only";
    if (!alarm) load((alarm = new AbortController()));
    if (!box.matches(":modal")) show();
  }

  // A single-page app changes its address, or replaces its body, while the state stays the same.
  const looking = setInterval(() => guard.state?.challenge && guard.state.enforce && onstate(guard.state), LOOK_EVERY);
  signal.addEventListener("abort", () => {
    clearInterval(looking);
    close(onstate({}));
  });
  return onstate;
}
