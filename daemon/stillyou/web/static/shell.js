// What the console and the Try-it page share: signing in, and the bar at the top.

import { Session, isSignedOut } from "./api.js";
import { brand, button, fill, h, sentence, sheet } from "./ui.js";

const STORE = "operator";

function signIn(complaint) {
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
    sheet(),
    h("h1", "Sign in"),
    h("p.muted", "Run this where the daemon runs, and open the link that it prints:"),
    h("pre", "stillyou console"),
    h(
      "form.stack",
      { onsubmit },
      h("label.field", h("span", "Or paste an operator's token"), field),
      problem,
      h("button.primary", "Sign in"),
    ),
  );
  return new Promise(() => {}); // the page starts anew once there is a session
}

const isOperator = (session) => ["read", "full"].includes(session?.scope);

/** Sign in, and give the session with the page's frame. `trouble` shows an error in a banner, or clears it. */
export async function shell() {
  let complaint = location.hash.startsWith("#sy_") && "That link has been used, or has run out.";
  const session = await Session.open(STORE).catch((error) => void (complaint = sentence(error.message)));
  if (!isOperator(session)) await signIn(complaint);

  async function signOut() {
    if (session.name === "console") await session.call("DELETE", "session").catch(() => {}); // a pasted one stays valid
    sessionStorage.clear();
    location.reload();
  }
  const link = (href, label) => h("a", { href, "aria-current": location.pathname === href && "page" }, label);
  const [main, banner] = [h("main.stack", { tabindex: -1 }), h("p.banner", { role: "alert" })];
  const full = session.scope === "full";
  document.body.append(
    h(
      "header.top",
      brand("a", { href: "/" }),
      h("nav", link("/", "Devices"), full && link("/try", "Try it")),
      !full && h("span.badge.paused", "read-only"),
      button("Sign out", signOut, "quiet"),
    ),
    banner,
    main,
  );

  function trouble(error) {
    if (isSignedOut(error)) location.reload();
    banner.textContent = error
      ? `${sentence(error.status ? error.message : "the daemon cannot be reached")} What you see may be out of date.`
      : "";
  }
  return { session, full, main, trouble };
}
