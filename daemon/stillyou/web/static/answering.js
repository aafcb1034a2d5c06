// A challenge as its owner sees it: the time left, and a pad for each way to answer.

import { METHODS } from "./pads.js";
import { fill, h, patch, sentence } from "./ui.js";

/** `show` takes each state of `guard`'s that holds a challenge. `otherwise` is what to do without a method. */
export function answering(guard, otherwise) {
  const [left, tabs, problem] = [
    h("span.countdown", { role: "timer" }),
    h("div.tabs"),
    h("p.problem.centred", { role: "alert" }),
  ];
  const body = h("div.stack", { "data-private": true });
  const node = h("div.stack", h("div.row.apart", h("h2", "Is it still you?"), left), tabs, body, problem);
  let challenge, chosen, busy;

  async function submit(sample) {
    if (busy) return;
    [busy, problem.textContent] = [true, ""];
    try {
      await guard.answer(chosen, sample);
    } catch (error) {
      const unsent = "That did not reach the daemon. Try again.";
      problem.textContent =
        error.reason === "wrong_answer"
          ? "That was not accepted. Try again, at your usual pace."
          : error.reason
            ? sentence(error.message)
            : unsent;
    }
    busy = false;
  }

  function choose(method) {
    const methods = challenge.methods.filter((name) => name in METHODS);
    const next = methods.includes(method) ? method : (methods[0] ?? null);
    if (next !== chosen) {
      chosen = next;
      fill(body, chosen ? [h("p.muted", METHODS[chosen].ask), METHODS[chosen].pad(submit)] : h("p.muted", otherwise));
    }
    const tab = (name) =>
      h(
        "button",
        { type: "button", "aria-pressed": `${name === chosen}`, onclick: () => choose(name) },
        METHODS[name].name,
      );
    patch(tabs, methods.length > 1 && methods.map(tab));
  }

  function count() {
    left.textContent = challenge?.expires
      ? `${Math.max(0, Math.ceil((new Date(challenge.expires) - Date.now()) / 1000))} s`
      : "";
  }
  setInterval(() => node.isConnected && count(), 250);

  function show(state) {
    if (state.challenge.id !== challenge?.id) [chosen, problem.textContent] = [undefined, ""];
    challenge = state.challenge;
    choose(chosen);
    count();
    return node;
  }
  return show;
}
