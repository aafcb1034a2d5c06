// The page that `stillyou device link` opens.

import { Session } from "./api.js";
import { setUp } from "./methods.js";
import { fill, outcome, sentence, sheet } from "./ui.js";

const card = sheet();
try {
  const session = await Session.open("setup");
  if (!session) throw new Error("it works once, and for an hour. Ask for a new one");
  await setUp(
    card,
    session,
    (user) => `Ways to answer for ${user}`,
    async (any) => {
      await session.call("DELETE", "session").catch(() => {}); // it runs out soon anyway
      fill(
        card,
        outcome(any ? "trusted" : "paused", any ? "You are set up" : "Nothing was set up", "You can close this page."),
      );
    },
  );
} catch (error) {
  fill(card, outcome("paused", "This link does not work", sentence(error.message)));
}
