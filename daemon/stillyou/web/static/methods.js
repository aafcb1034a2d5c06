// Setting up the ways to answer, with the session of a set-up link.

import { isSignedOut } from "./api.js";
import { METHODS } from "./pads.js";
import { button, fill, h, sentence } from "./ui.js";

const ADVICE = {
  pin: "Choose six digits or more, and enter them as you will when you are asked: on the same keys, at your usual pace.",
  signature: "Sign at your usual speed, with what you will have at hand when you are asked.",
  grip: "Put the pen down and take it up again between photos.",
};
const ABOUT = {
  pin: "The digits, and the way you enter them",
  signature: "With a finger, pen or mouse",
  grip: "A photo, asked for after the signature",
};

/** Fill `parent` with the list of methods, and lead through each that is chosen. */
export async function setUp(parent, session, title, finish) {
  const { user, methods } = await session.call("GET", "setup");

  function list(focus) {
    const item = (offer) =>
      h(
        "li.row.apart",
        h(
          "div",
          h("strong", METHODS[offer.method].name),
          offer.set && h("span.badge.trusted", "set"),
          h("p.muted", ABOUT[offer.method]),
        ),
        h(
          "button.plain",
          { type: "button", "aria-label": `Set up ${METHODS[offer.method].name}`, onclick: () => record(offer) },
          offer.set ? "Replace" : "Set up",
        ),
      );
    const any = methods.some((offer) => offer.set);
    const done = button(any ? "Done" : "Not now", () => finish(any), any ? "primary" : "quiet");
    fill(
      parent,
      h("h2", title(user)),
      h("p.muted", "When stillyou doubts that it is you, this is how you answer."),
      h("ul.methods", methods.map(item)),
      done,
    );
    if (focus) done.focus();
  }

  function record(offer) {
    const { method, samples_needed: needed } = offer;
    const [count, problem] = [h("span.countdown", { role: "status" }), h("p.problem.centred", { role: "alert" })];
    const bar = h("progress.enrolling", { max: needed, "aria-label": "samples given" });
    let samples = [];

    function show(complaint = "") {
      [count.textContent, bar.value] = [
        samples.length < needed ? `${samples.length + 1} of ${needed}` : "Saving…",
        samples.length,
      ];
      problem.textContent = complaint;
    }
    async function submit(sample) {
      if (samples.length === needed) return;
      if (samples.length && `${sample.code}` !== `${samples[0].code}`) {
        if (samples.length > 1) return show("That is not the PIN that you entered before.");
        samples = []; // either may be the slip
        return show("Those two PINs differ. Start again.");
      }
      samples.push(sample);
      show();
      if (samples.length < needed) return;
      try {
        await session.call("PUT", `setup/${method}`, { samples });
        offer.set = true;
        list(true);
      } catch (error) {
        const [, number, fault] = error.message.match(/^sample (\d+): (.*)/) ?? [];
        samples = number ? samples.toSpliced(number - 1, 1) : [];
        if (isSignedOut(error)) show("This link has run out. Ask for a new one.");
        else if (number) show(`Number ${number} was refused: ${fault}. Give one more.`);
        else show(`${sentence(error.message)} Give them again.`);
      }
    }

    const pad = METHODS[method].pad(submit);
    show();
    fill(
      parent,
      h("div.row.apart", h("h2", METHODS[method].name), count),
      bar,
      h("p.muted", ADVICE[method]),
      h("div", { "data-private": true }, pad),
      problem,
      button("Back", () => list(true), "quiet"),
    );
    pad.focus();
  }
  list();
}
