// The page that a device's challenge link opens, alone or in a site's frame.

import { watch } from "../stillyou.js";
import { answering } from "./answering.js";
import { Session, isSignedOut } from "./api.js";
import { fill, outcome, sentence, sheet } from "./ui.js";

const card = sheet();
document.body.classList.toggle("framed", window !== top);
let guard, asked;

function onerror(error) {
  if (isSignedOut(error))
    fill(card, outcome("paused", "This link has run out", "Go back to where you came from, and open it anew."));
  else if (!asked) fill(card, outcome("paused", "No connection", sentence(error.message)));
  if (isSignedOut(error)) guard?.stop();
}

function onstate(state) {
  if (state.state === "locked") {
    fill(
      card,
      outcome("locked", "Locked", "A PIN or signature cannot unlock this. Sign in again, or ask your administrator."),
    );
  } else if (state.challenge) {
    const node = show(state);
    if (node.isConnected) return;
    fill(card, node);
    node.querySelector(".pin")?.focus();
  } else if (asked) {
    fill(card, outcome("trusted", "It is you", "Thank you. You can go back to your work."));
  } else {
    fill(card, outcome("trusted", "Nothing to answer", "This device is not being challenged."));
  }
  asked ||= Boolean(state.challenge);
}

const login = await new Session({ token: location.hash.slice(1) }).call("POST", "session").catch(onerror);
guard = login && watch({ token: () => login, keys: false, motion: false, onstate, onerror });
const show = answering(guard, "There is no PIN or signature to answer with. Sign in again, or ask your administrator.");
