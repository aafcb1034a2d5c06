// How events and a device's standing read in the console.

import { h } from "../lib/dom.js";
import { badge, button, exactly } from "../lib/ui.js";
import { sentence } from "../lib/words.js";
import { claim, undoLearning } from "./actions.js";

const EVENTS = {
  enrolled: ["Enrolled", "trusted"],
  reauth: ["Challenged", "challenged"],
  lock: ["Locked", "locked"],
  cleared: ["Cleared", "trusted"],
  learned: ["Learned", "enrolling"],
  paused: ["Paused", "paused"],
  silent: ["Silent", "paused"],
};

/** An event's label, and the state whose colour it has. */
export const looks = ({ type }) => EVENTS[type] ?? [type, "paused"];

/** Why a device's last known state and trust say nothing of the present, if they do not. */
export const absence = ({ stale, online }) => (stale ? "not heard from" : online ? null : "offline");

/** An open alarm or a pause holds whether or not the device is heard. */
export function standing(device) {
  const absent = ["trusted", "enrolling"].includes(device.state) && absence(device);
  return absent ? badge(absent, "paused") : badge(device.state);
}

function figures(differences) {
  const amount = (trait, value) =>
    trait.endsWith("_ms") ? `${value} ms` : trait.endsWith("_share") ? `${Math.round(100 * value)}%` : value;
  const line = ([trait, [usual, seen]]) =>
    h(
      "li",
      `${trait.replace(/_(ms|share)$/, "").replaceAll("_", " ")}: usually ${amount(trait, usual)}, then ${amount(trait, seen)}`,
    );
  return h("ul.figures.muted.small", Object.entries(differences).map(line));
}

/** One entry of a device's history, with what an operator can say of it. */
export function entry(page, device, { event, why, mark }) {
  const [label, look] = looks(event);
  const claimable = !device.challenge && device.claimable.includes(event.seq);
  const held = device.templates.some(({ id }) => id === event.template);
  const setMark = (whose) =>
    page.attempt("The mark was not saved", () =>
      page.session.call("PUT", `devices/${event.device}/events/${event.seq}/mark`, { mark: whose }).then(page.refresh),
    );
  const choice = (whose, text) =>
    h(
      "button",
      {
        "aria-pressed": `${mark === whose}`,
        disabled: !page.full,
        onclick: () => setMark(mark === whose ? null : whose),
      },
      text,
    );
  return h(
    `li.${look}`,
    { "data-key": event.id },
    h(
      "div.row.apart",
      h("strong", label, !event.enforce && h("span.muted.small", " not enforced")),
      h("span.muted.small", exactly(event.time)),
    ),
    h("p.muted", sentence(event.detail + (event.by && event.by !== "owner" ? `, by ${event.by}` : ""))),
    why && h("p", h("strong", "Why: "), why),
    event.differences && figures(event.differences),
    event.type === "reauth" &&
      h(
        "div.row.wrap",
        h("span.muted.small", "This was"),
        h("div.tabs", choice("owner", "the owner"), choice("intruder", "an intruder")),
        page.full && claimable && button("Learn it…", () => claim(page, event), "quiet"),
      ),
    event.template &&
      h(
        "div.row",
        held
          ? page.full && button("Undo", () => undoLearning(page, event))
          : h("span.muted.small", "No longer in the profile"),
      ),
  );
}
