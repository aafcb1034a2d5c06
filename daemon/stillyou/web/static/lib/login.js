// Single sign-on. A page sends its tab to the identity provider, and /sso brings the tab back with the reply.

import { Session } from "./api.js";
import { h } from "./dom.js";
import { button } from "./ui.js";
import { sentence } from "./words.js";

const [STARTED, RETURNED] = ["login-started", "login-returned"];
const anyone = new Session({});

function take(key) {
  const kept = JSON.parse(sessionStorage.getItem(key));
  sessionStorage.removeItem(key);
  return kept;
}

/**
 * A button that shows where single sign-on is set up, with any `complaint` about the last login.
 * With `fresh`, the provider must ask anew, though the browser may still be logged in there.
 */
export function loginButton(label, { fresh, complaint, look = "primary" }) {
  const problem = h("p.problem", { role: "alert" }, complaint);
  async function start() {
    try {
      const { url, state, verifier } = await anyone.call("POST", "sso/start", { fresh });
      sessionStorage.setItem(STARTED, JSON.stringify({ state, verifier, from: location.href }));
      location.assign(url);
    } catch (error) {
      problem.textContent = sentence(error.message);
    }
  }
  const node = h("div.stack", { hidden: true }, button(label, start, look), problem);
  anyone.call("GET", "sso").then(
    ({ enabled }) => (node.hidden = !enabled),
    () => (node.hidden = false), // pressing it will tell
  );
  return node;
}

/** On /sso: keep the provider's reply, and give the address to go back to. Null unless this tab began that login. */
export function receiveLogin(query) {
  const started = take(STARTED);
  if (!started || query.get("state") !== started.state) return null;
  sessionStorage.setItem(RETURNED, JSON.stringify({ code: query.get("code"), verifier: started.verifier }));
  return started.from;
}

/** Hand a login that has just come back to the daemon's `route`. It gives `{ reply }`, `{ complaint }` or neither. */
export async function finishLogin(route, session = anyone) {
  const returned = take(RETURNED);
  if (!returned) return {};
  if (!returned.code) return { complaint: "The login was cancelled, or the identity provider refused it." };
  return session.call("POST", route, returned).then(
    (reply) => ({ reply }),
    (error) => ({ complaint: sentence(error.message) }),
  );
}
