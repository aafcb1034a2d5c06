// An open challenge or lock as its owner sees it: the time and tries left, and a pad for each way to answer.

import { now } from "../lib/api.js";
import { fill, h, patch } from "../lib/dom.js";
import { outcome } from "../lib/ui.js";
import { plural, sentence } from "../lib/words.js";
import { METHODS } from "./methods.js";
import { fitsHere } from "./passkey.js";

const WHY_LOCKED = {
  no_answer: "The time to answer ran out.",
  no_answer_screen_locked: "The time to answer ran out while the screen was locked.",
  too_many_failures: "Too many answers failed.",
};
const UNLIKE_THE_OWNER = "What was done here is too unlike the owner.";

/** Gives a function that takes each state with a challenge, and returns the one element that shows it. */
export function answering(guard, otherwise) {
  const [head, tabs, body] = [h("div"), h("div.tabs"), h("div.stack", { "data-private": true })];
  const [problem, standing] = [
    h("p.problem.centred", { role: "alert" }),
    h("p.muted.small.centred", { role: "status" }),
  ];
  const node = h("div.stack", head, tabs, body, problem, standing);
  let challenge, isLock, chosen, shown, checking;

  async function submit(sample) {
    if (checking) return;
    const method = chosen;
    [checking, problem.textContent] = [true, ""];
    draw();
    try {
      await guard.answer(method, sample);
    } catch (error) {
      if (error.reason === "wrong_answer")
        problem.textContent = `That was not accepted. ${METHODS[method].hint(sample)}`;
      else problem.textContent = `${sentence(error.message)} Try again.`;
    }
    checking = false;
    if (problem.textContent && !challenge.methods.includes(method)) problem.textContent = "";
    draw();
  }

  function drawHead() {
    const seconds = Math.max(0, Math.ceil((new Date(challenge.expires) - now()) / 1000));
    patch(
      head,
      isLock
        ? outcome("locked", "Locked", WHY_LOCKED[challenge.reason] ?? (challenge.reason && UNLIKE_THE_OWNER))
        : h("div.row.apart", h("h2", "Is it still you?"), h("span.countdown", { role: "timer" }, `${seconds} s`)),
    );
  }
  setInterval(() => node.isConnected && drawHead(), 250);

  function noMethod() {
    if (isLock) return "A PIN or signature cannot end a lock.";
    return challenge.tries_left === 0 ? "The tries are used up." : "No way to answer has been set up.";
  }

  function draw() {
    const methods = challenge.methods.filter((name) =>
      name === "passkey" ? fitsHere(challenge.passkey) : name in METHODS,
    );
    if (!methods.includes(chosen)) chosen = methods[0];
    if (shown !== (shown = `${challenge.id} ${chosen ?? noMethod()}`)) {
      const { ask, pad } = METHODS[chosen] ?? {};
      if (chosen) fill(body, h(isLock ? "p.muted.centred" : "p.muted", ask), pad(submit, challenge.passkey));
      else fill(body, h(isLock ? "p.muted.centred" : "p.muted", `${noMethod()} ${otherwise}`));
    }
    const choose = (name) => {
      [chosen, problem.textContent] = [name, ""];
      draw();
      body.querySelector(".pin")?.focus();
    };
    const tab = (name) =>
      h(
        "button",
        { type: "button", "data-key": name, "aria-pressed": `${name === chosen}`, onclick: () => choose(name) },
        METHODS[name].name,
      );
    patch(tabs, methods.length > 1 && methods.map(tab));
    const counted = chosen && chosen !== "passkey" && challenge.tries_left > 0;
    standing.textContent = checking
      ? "Checking…"
      : counted
        ? `${plural(challenge.tries_left, "try", "tries")} left`
        : "";
    drawHead();
  }

  return (state) => {
    if (state.challenge.id !== challenge?.id) [chosen, problem.textContent] = [undefined, ""];
    [challenge, isLock] = [state.challenge, state.state === "locked"];
    draw();
    return node;
  };
}
