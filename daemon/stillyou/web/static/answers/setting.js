// Setting up the ways to answer, with the session of a set-up link.

import { isSignedOut } from "../../client/connection.js";
import { isOutage } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { badge, button } from "../lib/ui.js";
import { sentence } from "../lib/words.js";
import { METHODS } from "./methods.js";
import { fitsHere, passkeysWork } from "./passkey.js";

const NO_PASSKEY =
  "A passkey cannot be made here. That takes a recent browser, and the daemon's own host name in the address.";

export const offers = (session) => session.call("GET", `setup?passkeys=${passkeysWork}`);

/** Fill `parent` with the list of methods, and lead through each that is chosen. `finish` gets those that were saved. */
export function setUp(parent, session, { methods }, title, finish) {
  const usable = methods.filter((offer) => !offer.options || fitsHere(offer.options));
  const saved = new Set();

  function item(offer) {
    const { name, about } = METHODS[offer.method];
    const onsaved = () => {
      const news = offer.set ? `${name} replaced. The old one no longer works.` : `${name} saved.`;
      offer.set = true;
      saved.add(offer.method);
      list(news).focus();
    };
    const start = () => record(parent, session, offer, onsaved, () => list().focus());
    return h(
      "li.row.apart",
      h("div", h("strong", name), offer.set && badge("set", "trusted"), h("p.muted", about)),
      h(
        "button.plain",
        { type: "button", "aria-label": `Set up ${name}`, onclick: start },
        offer.set ? "Replace" : "Set up",
      ),
    );
  }

  function list(news) {
    const done = button(saved.size ? "Done" : "Not now", () => finish([...saved]), saved.size ? "primary" : "quiet");
    fill(
      parent,
      h("h2", title),
      h("p.muted", "When stillyou doubts that it is you, this is how you answer."),
      news && h("p.notice.trusted", { role: "status" }, news),
      h("ul.methods", usable.map(item)),
      !usable.some((offer) => offer.options) && h("p.muted.small", NO_PASSKEY),
      done,
    );
    return done;
  }
  list();
}

/** Collect one method's samples, and save them. No failure costs more than the sample that is at fault. */
function record(parent, session, { method, samples_needed: needed, options }, onsaved, onback) {
  const { name, advice, pad } = METHODS[method];
  const [count, problem] = [h("span.countdown", { role: "status" }), h("p.problem.centred", { role: "alert" })];
  const bar = h("progress.enrolling", { max: needed, hidden: needed === 1, "aria-label": "samples given" });
  const [again, back] = [button("Try saving again", save, "primary"), button("Back", onback, "quiet")];
  let samples = [];

  function show(complaint = "") {
    const complete = samples.length === needed;
    const progress = needed > 1 ? `${samples.length + 1} of ${needed}` : "";
    count.textContent = !complete ? progress : complaint ? "Not saved" : "Saving…";
    [bar.value, problem.textContent] = [samples.length, complaint];
    [again.hidden, back.disabled] = [!(complete && complaint), complete && !complaint];
  }

  async function save() {
    show();
    try {
      await session.call("PUT", `setup/${method}`, { samples });
      onsaved();
    } catch (error) {
      const [, number, fault] = error.message.match(/^sample (\d+)(.*)/) ?? [];
      if (isOutage(error)) return show(sentence(error.message));
      samples = number ? samples.toSpliced(number - 1, 1) : [];
      if (isSignedOut(error)) show("Nothing was saved, as this link has ended. Ask for a new one.");
      else if (number) show(`Number ${number}${fault}. Give one more.`);
      else show(`Nothing was saved. ${sentence(error.message)}`);
    }
  }

  function submit(sample) {
    if (samples.length === needed) return;
    if (samples.length && `${sample.code}` !== `${samples[0].code}`) {
      if (samples.length > 1) return show("That is not the PIN that you entered before.");
      samples = []; // either may be the slip
      return show("Those two PINs differ. Start again.");
    }
    samples.push(sample);
    if (samples.length < needed) show();
    else save();
  }

  const input = pad(submit, options);
  show();
  fill(
    parent,
    h("div.row.apart", h("h2", name), count),
    bar,
    h("p.muted", advice),
    h("div", { "data-private": true }, input),
    problem,
    again,
    back,
  );
  input.focus();
}
