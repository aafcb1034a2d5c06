// What the console and the Try-it page share: signing in, and the bar at the top.

import { isSignedOut } from "../../client/connection.js";
import { Session } from "../lib/api.js";
import { fill, h, patch } from "../lib/dom.js";
import { loginButton } from "../lib/login.js";
import { signIn, signOut } from "../lib/signing.js";
import { badge, brand, button, sheet } from "../lib/ui.js";
import { sentence } from "../lib/words.js";

const STORE = "operator";

function askToSignIn(card, complaint) {
  const problem = h("p.problem", { role: "alert" }, complaint);
  const field = h("input", {
    type: "password",
    required: true,
    autocomplete: "off",
    placeholder: "sy_…",
    pattern: "\\s*sy_[\\w\\-]+\\s*",
  });
  async function onsubmit(event) {
    event.preventDefault();
    try {
      if (!isOperator(await Session.open(STORE, field.value.trim())))
        throw new Error("that is not an operator's token");
      location.reload();
    } catch (error) {
      problem.textContent = sentence(error.message);
    }
  }
  fill(
    card,
    h("h1", "Sign in"),
    problem,
    loginButton("Use single sign-on", { fresh: false }),
    h("p.muted", "For a link that signs you in, run this where the daemon runs:"),
    h("pre", "stillyou console"),
    h(
      "form.stack",
      { onsubmit },
      h("label.field", h("span", "Or paste an operator's token"), field),
      h("button.plain", "Sign in"),
    ),
  );
  return new Promise(() => {}); // the page starts anew once there is a session
}

const isOperator = (session) => ["read", "full"].includes(session?.scope);

async function signedIn() {
  const card = sheet();
  const { session, complaint } = await signIn(card, STORE, "sso/console");
  if (!isOperator(session)) await askToSignIn(card, complaint);
  document.body.classList.remove("sheet");
  document.body.replaceChildren();
  return session;
}

/** Sign in, and give the session with the page's frame. */
export async function shell() {
  const session = await signedIn();
  const full = session.scope === "full";
  const main = h("main.stack", { tabindex: -1 });
  const [outage, failure] = [h("p.banner", { role: "alert" }), h("p.banner", { role: "alert" })];

  /** Say that what the page shows could not be read anew. Null takes that back. */
  function trouble(error) {
    if (isSignedOut(error)) location.reload();
    outage.textContent = error ? `${sentence(error.message)} What you see may be out of date.` : "";
    main.classList.toggle("outdated", Boolean(error));
  }

  /** Do what has no dialog to show its error. That stays on show until it is dismissed, or the next attempt. */
  async function attempt(otherwise, act) {
    fill(failure);
    try {
      await act();
    } catch (error) {
      fill(
        failure,
        `${otherwise}: ${error.message}.`,
        button("Dismiss", () => fill(failure)),
      );
    }
  }

  const revoke = /^(console$|sso:)/.test(session.name); // a pasted token may be in use elsewhere
  const nav = h("nav");
  function drawNav() {
    const here = location.pathname + (location.hash.match(/^#\/audit/)?.[0] ?? "");
    const link = (href, label) => h("a", { href, "aria-current": here === href && "page" }, label);
    patch(nav, link("/", "Devices"), full && [link("/#/audit", "Audit"), link("/try", "Try it")]);
  }
  addEventListener("hashchange", drawNav);
  drawNav();
  document.body.append(
    h(
      "header.top",
      brand("a", { href: "/" }),
      nav,
      !full && badge("read-only", "paused"),
      button("Sign out", () => attempt("You are still signed in", () => signOut(session, { revoke })), "quiet"),
    ),
    h("div.banners", outage, failure),
    main,
  );
  return { session, full, main, trouble, attempt };
}
