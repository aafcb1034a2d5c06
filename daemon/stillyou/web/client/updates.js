// Following a device's state and events, by long polling.

import { PATIENCE, backOff, wasCutOff } from "./connection.js";

const WAIT = 20; // seconds for which the daemon holds a request, if nothing changes

/** The place in the events outlasts a reload, where the page may store things. */
function place(device, value) {
  try {
    const key = `stillyou:${device}`;
    return value ? sessionStorage.setItem(key, value) : sessionStorage.getItem(key);
  } catch {
    return null;
  }
}

/** Start following. The function that comes back has the state told afresh, as soon as the daemon answers. */
export function follow(connection, { on, signal: stopped, passkeys, onstate, onevent, onerror }) {
  let cursor, poll;
  const interrupt = () => poll?.abort();
  const isCurrent = () => /\.\d/.test(cursor); // a cursor that ends at its dot is answered at once
  const outdate = () => (cursor &&= `${parseInt(cursor)}.`);

  async function next(signal) {
    // A hidden tab holds no connection, of which a browser has few. It catches up when it is shown.
    if (document.hidden) return new Promise((shown) => (signal.onabort = shown));
    const device = await connection.device();
    const query = new URLSearchParams({
      cursor: cursor ?? place(device) ?? "",
      wait: WAIT,
      passkeys: Boolean(passkeys),
    });
    const news = await connection.call(`updates?${query}`, { signal, patience: PATIENCE + 1000 * WAIT * isCurrent() });
    place(device, `${news.state.seq}.`);
    const changed = news.cursor !== cursor;
    cursor = news.cursor;
    if (changed) onstate(news.state);
    news.events.forEach(onevent);
  }

  async function run() {
    for (let failures = 0; !stopped.aborted;) {
      const { signal } = (poll = new AbortController());
      try {
        await next(signal);
        failures = 0;
      } catch (error) {
        if (signal.aborted) continue;
        if (!(isCurrent() && wasCutOff(error))) onerror(error);
        outdate();
        await backOff(failures++);
      }
    }
  }

  on("visibilitychange", interrupt);
  stopped.addEventListener("abort", interrupt);
  run();
  return () => isCurrent() && (outdate(), interrupt());
}
