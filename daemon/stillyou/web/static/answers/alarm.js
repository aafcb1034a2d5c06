// An alarm from start to end, as the one at the device sees it: the challenge, "Was that you?", and how it came out.

import { now } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { button, outcome } from "../lib/ui.js";
import { clock, sentence } from "../lib/words.js";
import { answering } from "./answering.js";

const CLAIM_WITHIN = 30_000; // ms after a passed answer

function question(time, reply) {
  const problem = h("p.problem.centred", { role: "alert" });
  const say = (mine) => () => reply(mine).catch((error) => (problem.textContent = sentence(error.message)));
  return h(
    "div.stack",
    outcome(
      "trusted",
      `Was that you, at ${clock(time)}?`,
      "Your answer has passed. If it was you whom stillyou did not recognise, it can learn from that. Say yes only if you are sure.",
    ),
    h("div.row.even", button("Yes, that was me", say(true)), button("No, or not sure", say(false), "primary")),
    problem,
  );
}

function ending({ reason, by }, claimed) {
  if (reason === "not_enforced")
    return outcome("paused", "Not confirmed", "No answer passed. This device is only monitored, so it was not locked.");
  if (reason === "reset") return outcome("paused", "The profile was reset", "There is nothing to answer any more.");
  if (by !== "owner") return outcome("trusted", "Cleared", "A sign-in or an operator has vouched for you.");
  return outcome(
    "trusted",
    "It is you",
    claimed ? "stillyou will learn from it as you go on." : "Nothing was learned.",
  );
}

/**
 * Give it the guard's states and events. `ondraw` gets `{ phase, node }` after each change, where the phase is
 * "challenge", "question" or "over". `otherwise` tells the owner what to do when there is no way to answer.
 */
export function alarm(guard, otherwise, ondraw) {
  const challenge = answering(guard, otherwise);
  let raised, cleared, asking, claimed; // `raised` is the last state that held a challenge
  let strongLogin; // a single sign-on by password alone ends an alarm, but cannot claim it

  async function reply(mine) {
    await guard.claim(mine);
    claimed = mine;
    draw();
  }

  function view({ state }) {
    if (state.challenge) return { phase: "challenge", node: challenge(state) };
    const proved = cleared?.by === "owner" && (cleared.method !== "sso" || strongLogin);
    const mayClaim = proved && now() < Date.parse(cleared.time) + CLAIM_WITHIN;
    const unclaimed = state.rejected_at && state.rejected_at === raised?.rejected_at && claimed === undefined;
    if (mayClaim && unclaimed) return { phase: "question", node: (asking ??= question(state.rejected_at, reply)) };
    return { phase: "over", node: cleared && ending(cleared, claimed) };
  }
  const draw = () => ondraw(view(guard));

  return {
    onstate(state) {
      if (state.challenge) [raised, cleared, asking, claimed] = [state];
      queueMicrotask(draw); // by when the events that came with this state have been heard
    },
    onlogin({ may_claim: mayClaim }) {
      strongLogin = mayClaim;
      draw();
    },
    onevent(event) {
      if (event.type !== "cleared" || !(event.seq > raised?.seq) || cleared) return;
      cleared = event;
      setTimeout(draw, Date.parse(event.time) + CLAIM_WITHIN - now() + 50);
    },
  };
}

/** Put a view of `alarm` into `parent`, unless it is there. The focus goes where a stray key can do no harm. */
export function present(parent, node, { focus = true } = {}) {
  if (node.parentNode === parent) return;
  parent.replaceChildren(node);
  if (focus) node.querySelector(".pin, .outcome + .row .primary")?.focus();
}
