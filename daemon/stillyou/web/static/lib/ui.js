// Small parts that several pages show.

import { h } from "./dom.js";
import { clock } from "./words.js";

export const button = (label, onclick, look = "plain") =>
  h(`button.${look}`, { type: "button", "data-key": label, onclick }, label);
export const brand = (tag = "div", attributes = {}) =>
  h(`${tag}.brand`, attributes, h("img", { src: "/static/icon.svg", alt: "" }), "stillyou");
export const badge = (state, look = state) => h(`span.badge.${look}`, state);
export const exactly = (time) => h("time", { datetime: time }, clock(time, "medium"));

/** What a device's bar shows: how much is learned while it enrols, and its trust after that. */
export function level({ state, progress, trust }) {
  const [name, value] = state === "enrolling" ? ["learned", progress] : ["trust", trust];
  return { name, value, bar: h(`progress.${state}`, { value, max: 1, "aria-label": name }) };
}

export const unscorable = ({ why_unscorable: why }) => why && h("p.notice", `Not scored: ${why}.`);

const SIGNS = { trusted: "M6 12.5l4 4 8-9", locked: "M7 11h10v8H7zM9 11V8a3 3 0 016 0v3", paused: "M12 6v7m0 4v.5" };
export const outcome = (look, title, ...text) =>
  h(
    `div.outcome.${look}`,
    { role: "status" },
    h("svg", { viewBox: "0 0 24 24", "aria-hidden": "true" }, h("path", { d: SIGNS[look] })),
    h("h2", title),
    h("p.muted", text),
  );

/** A value with a button that copies it. */
export function copyable(label, value) {
  const field = h("input", { readonly: true, value, "aria-label": label, onfocus: () => field.select() });
  const copy = async ({ target }) => {
    await navigator.clipboard.writeText(value);
    target.textContent = "Copied";
  };
  return h("div.field", h("span", label), h("div.row", field, button("Copy", copy)));
}

export function download(name, data) {
  const href = URL.createObjectURL(new Blob([JSON.stringify(data, null, 1)], { type: "application/json" }));
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** The one card of a page that a link opens. */
export function sheet() {
  const card = h("main.card.stack");
  document.body.classList.add("sheet");
  document.body.append(brand(), card);
  return card;
}
