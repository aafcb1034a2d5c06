// The page's session with the daemon. Its token lives in this tab alone.

import { backOff, isSignedOut, request } from "../../client/connection.js";

const CHANGE_PATIENCE = 30_000; // ms
const LINK_PATIENCE = 300_000; // a slow daemon would still spend the link on a request that was given up

let clockError = 0;

/** The daemon's time in ms, since the browser's clock may be wrong. */
export const now = () => Date.now() + clockError;

function setClock(response) {
  const error = Date.parse(response.headers.get("Date")) + 1000 - Date.now(); // the header drops the fraction
  if (Math.abs(error - clockError) > 2000) clockError = error;
}

export const isOutage = (error) => !error.status || error.status >= 500 || error.reason === "flood";

/** Do `work`, and again for as long as the daemon is out of reach. */
export async function persist(work, onoutage) {
  for (let failures = 0; ; failures++) {
    try {
      return await work();
    } catch (error) {
      if (!isOutage(error)) throw error;
      onoutage(error);
      await backOff(failures);
    }
  }
}

export const linkToken = () => location.hash.match(/^#(sy_.*)/)?.[1];

export class Session {
  constructor(issued) {
    Object.assign(this, issued);
  }

  /** The session that a token or a link gives. Null if it has been used, or has run out. */
  static async of(token) {
    try {
      return new Session(await new Session({ token }).call("POST", "session", undefined, LINK_PATIENCE));
    } catch (error) {
      if (isSignedOut(error)) return null;
      throw error;
    }
  }

  /** This tab's session. A link takes its place, even one that turns out not to work: it may be another user's. */
  static async open(store, token = linkToken()) {
    if (linkToken()) history.replaceState(null, "", location.pathname);
    if (token) sessionStorage.setItem(store, token);
    const session = sessionStorage.getItem(store) && (await Session.of(sessionStorage.getItem(store)));
    if (session) sessionStorage.setItem(store, session.token);
    else sessionStorage.removeItem(store);
    return session;
  }

  async call(method, path, body, patience = method === "GET" ? undefined : CHANGE_PATIENCE) {
    const { reply, response } = await request(`/v1/${path}`, this.token, {
      method,
      body: JSON.stringify(body),
      patience,
    });
    setClock(response);
    return reply;
  }
}

// A link pasted over a page that is already open changes only the fragment.
addEventListener("hashchange", () => linkToken() && location.reload());

// Back can revive a page whole, with a token in its memory that has since been signed out of.
addEventListener("pageshow", (event) => {
  if (!event.persisted) return;
  document.body.replaceChildren();
  location.reload();
});
