// The page that `stillyou device link` opens.

import { METHODS } from "./answers/methods.js";
import { offers, setUp } from "./answers/setting.js";
import { Session } from "./lib/api.js";
import { fill } from "./lib/dom.js";
import { deadLink, starting } from "./lib/link.js";
import { outcome, sheet } from "./lib/ui.js";
import { listed } from "./lib/words.js";

const card = sheet();
const session = await starting(card, () => Session.open("setup"));
const offered = session && (await starting(card, () => offers(session)).catch(() => null));

async function finish(saved) {
  sessionStorage.removeItem("setup");
  await session.call("DELETE", "session").catch(() => {}); // nothing holds it any more, and it runs out soon
  const names = (methods) => listed(methods.map((method) => METHODS[method].name));
  const earlier = offered.methods.filter((offer) => offer.set && !saved.includes(offer.method));
  const text = [
    saved.length > 0 && `Saved: ${names(saved)}. `,
    earlier.length > 0 && `As it was before: ${names(earlier.map((offer) => offer.method))}. `,
    "You can close this page.",
  ];
  fill(
    card,
    saved.length ? outcome("trusted", "You are set up", text) : outcome("paused", "Nothing was changed", text),
  );
}

if (offered) setUp(card, session, offered, `Ways to answer for ${offered.user}`, finish);
else fill(card, deadLink());
