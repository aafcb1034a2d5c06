// The stillyou browser client. What it captures is held in memory only, until it has been sent.

const SEND_EVERY = 1000; // ms
const LONGEST_HOLD = 3000;
const KEPT_FOR = 300_000; // while the daemon is out of reach; older input says little about who is here now
const STALLED = 40_000;
const KEEPALIVE_BYTES = 16_000;

const SECRET_USE = /\b(current-password|new-password|one-time-code|username|cc-[a-z-]+)\b/i;
const SECRET_NAME =
  /passw|passphrase|passcode|secret|user.?name|(one.?time|security|verification|recovery|backup|auth\w*|digit).?code|(recovery|seed).?phrase|mnemonic|(api|access|private|recovery).?key|card.?(num|no\b|holder)|credit.?card|\b(pass|pwd|pin|t?otp|2fa|mfa|cv[cv]2?|csc|cc|card|iban|ssn|token)\b/i;

const wasPassword = new WeakSet(); // "show password" makes a text field of it

function isSecret(element) {
  for (let node = element; node; node = node.assignedSlot ?? node.parentNode ?? node.host) {
    if (node.hasAttribute?.("data-private")) return true;
  }
  if (element.type === "password") wasPassword.add(element);
  if (!element.matches("input, textarea")) return false;
  const labels = [...(element.labels ?? []), ...(element.ariaLabelledByElements ?? [])].map((it) => it.textContent);
  const names = [element.name, element.id, element.ariaLabel, element.placeholder, ...labels]
    .join(" ")
    .replace(/([a-z])([A-Z\d])/g, "$1 $2")
    .replaceAll("_", " ");
  return (
    wasPassword.has(element) ||
    SECRET_USE.test(element.getAttribute("autocomplete")) ||
    SECRET_NAME.test(names) ||
    /numeric|decimal|tel/.test(element.inputMode) ||
    ["number", "tel"].includes(element.type) ||
    (getComputedStyle(element).webkitTextSecurity || "none") !== "none"
  );
}

// Only where prose is known to go: a closed shadow root, or a page with nothing in focus, may be getting a password.
const takesProse = (element) =>
  (element.isContentEditable || ["textarea", "text", "search"].includes(element.type)) && !isSecret(element);

function focused(root = document) {
  const inner = root.activeElement?.shadowRoot;
  return inner?.activeElement ? focused(inner) : root.activeElement;
}

// Unix time, so that tabs and reloads share one clock. A page's own clock stops while the machine sleeps.
let origin = performance.timeOrigin;
function timeOf(event) {
  if (Math.abs(Date.now() - origin - performance.now()) > 2000) origin = Date.now() - performance.now();
  return Math.round(10 * (origin + event.timeStamp)) / 10;
}

const columns = (rows, ...names) => Object.fromEntries(names.map((name) => [name, rows.map((row) => row[name])]));

function captureKeys(on, signal) {
  const strokes = [];
  const held = new Map();
  const types = new MutationObserver((changes) => {
    for (const { oldValue, target } of changes) if (oldValue?.toLowerCase() === "password") wasPassword.add(target);
  });
  types.observe(document, { subtree: true, attributeFilter: ["type"], attributeOldValue: true });
  signal.addEventListener("abort", () => types.disconnect());
  on("focusin", (event) => event.composedPath()[0].matches && isSecret(event.composedPath()[0]));
  on("keydown", (event) => {
    if (!event.isTrusted || event.repeat || !takesProse(event.composedPath()[0])) return;
    strokes.push({ code: event.code || "Unidentified", down: timeOf(event), up: null });
    held.set(event.code, strokes.at(-1));
  });
  on("keyup", (event) => {
    if (!event.isTrusted || !held.has(event.code)) return;
    held.get(event.code).up = timeOf(event);
    held.delete(event.code);
  });
  return (all) => {
    const waiting = new Set([...held.values()].filter(({ down }) => !all && Date.now() - down < LONGEST_HOLD));
    const first = strokes.findIndex((stroke) => waiting.has(stroke));
    const ready = strokes.splice(0, first < 0 ? strokes.length : first);
    const input = matchMedia("(pointer: coarse)").matches ? "touch" : "keyboard";
    return ready.length && { ...columns(ready, "code", "down", "up"), input };
  };
}

function captureMotion(on, isQuiet) {
  const accel = [];
  const gyro = [];
  const scaled = (t, factor, ...axes) => {
    const [x, y, z] = axes.map((value) => Math.round(1e4 * factor * value) / 1e4);
    return { t, x, y, z };
  };
  on("devicemotion", (event) => {
    const { accelerationIncludingGravity: force, rotationRate: turn } = event;
    const element = focused(); // taps shake a phone, so motion can betray a secret too
    if (!event.isTrusted || force?.x == null || isQuiet()) return;
    if (element && (element.localName === "iframe" || isSecret(element))) return;
    accel.push(scaled(timeOf(event), 1, force.x, force.y, force.z));
    if (turn?.alpha != null) gyro.push(scaled(timeOf(event), Math.PI / 180, turn.alpha, turn.beta, turn.gamma));
  });
  const take = (rows) => columns(rows.splice(0), "t", "x", "y", "z");
  return () => accel.length && { accel: take(accel), gyro: take(gyro) };
}

const sleep = (failures) => new Promise((wake) => setTimeout(wake, Math.min(8000, 250 * 2 ** failures)));

/** Start guarding this page. `token` is an async function that gives `{ name, token }`; it is called again as needed. */
export function watch({ token, url = new URL(import.meta.url).origin, keys = true, motion = true, ...callbacks }) {
  const running = new AbortController();
  const on = (type, listener) => addEventListener(type, listener, { capture: true, signal: running.signal });
  const outbox = [];
  let device, login, loggingIn, sending;
  callbacks.onerror ??= (error) => console.warn("stillyou:", error);

  function tell(name, value) {
    try {
      if (!running.signal.aborted) callbacks[name]?.(value);
    } catch (error) {
      reportError(error);
    }
  }

  async function logIn() {
    const given = await (loggingIn ??= Promise.resolve()
      .then(token)
      .finally(() => (loggingIn = null)));
    if (!given?.token || !given.name) throw new Error("token() must give { name, token }");
    // What one user typed must not be sent as the next one's.
    if ((device ??= given.name) !== given.name) throw new Error("token() now names another device; call watch() anew");
    return (login = given);
  }

  async function call(path, options = {}, mayRenew = true) {
    const used = login ?? (await logIn());
    const headers = { Authorization: `Bearer ${used.token}` };
    const response = await fetch(new URL(`/v1/devices/${device}/${path}`, url), { ...options, headers });
    if (response.ok) return response.json();
    const { reason, detail } = await response.json().catch(() => ({}));
    if (reason?.startsWith("unauthorized")) {
      if (login === used) login = null;
      if (mayRenew) return call(path, options, false);
    }
    throw Object.assign(new Error(detail ?? response.statusText), { reason, status: response.status });
  }

  const post = (path, body) =>
    call(path, {
      method: "POST",
      body,
      keepalive: body.length < KEEPALIVE_BYTES,
      signal: AbortSignal.timeout(STALLED),
    });

  function collect(all) {
    for (const [kind, take] of sources) {
      const payload = take(all);
      if (payload) outbox.push({ path: `in/${kind}`, body: JSON.stringify(payload), time: Date.now() });
    }
    while (outbox.length && Date.now() - outbox[0].time > KEPT_FOR) outbox.shift();
  }

  // In order, and again if in doubt: the daemon drops a repeat.
  async function drain() {
    while (outbox.length && !running.signal.aborted) {
      const message = outbox[0];
      try {
        await post(message.path, message.body);
      } catch (error) {
        if (![400, 403, 413].includes(error.status)) return;
        tell("onerror", error);
      }
      if (outbox[0] === message) outbox.shift();
    }
  }

  function flush(all) {
    collect(all);
    return (sending ??= drain().finally(() => (sending = null)));
  }

  // The place in the events outlasts a reload, where the page may store things.
  function place(value) {
    try {
      const key = `stillyou:${device}`;
      return value ? sessionStorage.setItem(key, value) : sessionStorage.getItem(key);
    } catch {
      return null;
    }
  }

  // A hidden tab holds no connection, of which a browser has few. It catches up when it is shown.
  async function follow() {
    let cursor, waiting;
    const interrupt = () => waiting?.abort();
    on("visibilitychange", interrupt);
    running.signal.addEventListener("abort", interrupt);
    for (let failures = 0; !running.signal.aborted;) {
      const { signal } = (waiting = new AbortController());
      const stalled = setTimeout(interrupt, STALLED);
      try {
        if (document.hidden) await new Promise((shown) => (signal.onabort = shown));
        if (!login) await logIn();
        const news = await call(`updates?cursor=${cursor ?? place() ?? ""}`, { signal });
        place(`${news.state.seq}.`);
        if (news.cursor !== cursor) tell("onstate", (guard.state = news.state));
        for (const event of news.events) tell("onevent", event);
        [cursor, failures] = [news.cursor, 0];
      } catch (error) {
        if (signal.aborted && error.name === "AbortError") continue;
        tell("onerror", error);
        cursor &&= `${parseInt(cursor)}.`; // so that the state is told again as soon as the daemon is back
        await sleep(failures++);
      } finally {
        clearTimeout(stalled);
      }
    }
  }

  const guard = {
    state: null,
    flush: () => flush(true),
    answer: (method, sample) =>
      post("in/answer", JSON.stringify({ challenge: guard.state?.challenge?.id, method, sample })),
    challengeUrl: async () => (await post("links", "{}")).url,
    allowMotion: async () => ((await globalThis.DeviceMotionEvent?.requestPermission?.()) ?? "granted") === "granted",
    stop() {
      clearInterval(timer);
      running.abort();
    },
  };
  const sources = new Map();
  if (keys) sources.set("keys", captureKeys(on, running.signal));
  if (motion)
    sources.set(
      "motion",
      captureMotion(on, () => guard.state?.challenge),
    );
  const timer = setInterval(flush, SEND_EVERY);
  on("visibilitychange", () => document.hidden && flush(true));
  on("pagehide", () => {
    collect(true);
    for (const { path, body } of outbox.splice(0)) post(path, body).catch(() => {});
  });
  follow();
  return guard;
}
