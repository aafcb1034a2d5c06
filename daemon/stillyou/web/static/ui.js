// Building blocks for every page. Text only ever enters a page as text nodes.

const SVG = new Set(["svg", "g", "path", "line", "circle", "rect", "text", "title"]);
const shown = (nodes) => nodes.flat(Infinity).filter((node) => node || node === 0);

/** An element: `h("a.button", { href }, "text")`. The attributes may be left out. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElementNS(`http://www.w3.org/${SVG.has(tag) ? "2000/svg" : "1999/xhtml"}`, tag);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  element.handlers = {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element[name] = element.handlers[name] = value;
    else if (value != null && value !== false) element.setAttribute(name, value === true ? "" : value);
  }
  if (classes.length) element.classList.add(...classes);
  element.append(...shown(children));
  return element;
}

export const fill = (parent, ...children) => parent.replaceChildren(...shown(children));

/** Like `fill`, but it changes only what differs, so that focus, hover and selection outlast a live update. */
export function patch(parent, ...children) {
  const old = [...parent.childNodes];
  const fresh = shown(children).map((child) => (child instanceof Node ? child : new Text(child)));
  old.splice(fresh.length).forEach((node) => node.remove());
  fresh.forEach((node, index) => {
    const same = old[index];
    if (!same) parent.append(node);
    else if (same.nodeName !== node.nodeName) same.replaceWith(node);
    else if (node instanceof Text) same.data === node.data || (same.data = node.data);
    else {
      for (const name of same.getAttributeNames()) if (!node.hasAttribute(name)) same.removeAttribute(name);
      for (const { name, value } of node.attributes)
        if (same.getAttribute(name) !== value) same.setAttribute(name, value);
      for (const name in { ...same.handlers, ...node.handlers }) same[name] = node.handlers[name] ?? null;
      same.handlers = node.handlers;
      patch(same, ...node.childNodes);
    }
  });
}

export const button = (label, onclick, look = "plain") => h(`button.${look}`, { type: "button", onclick }, label);
export const brand = (tag = "div", attributes = {}) =>
  h(`${tag}.brand`, attributes, h("img", { src: "/static/icon.svg", alt: "" }), "stillyou");
export const badge = (state) => h(`span.badge.${state}`, state);
export const percent = (share) => `${Math.round(100 * share)}%`;
export const sentence = (text) => text[0].toUpperCase() + text.slice(1) + (text.endsWith(".") ? "" : ".");
export const clock = (time) => new Date(time).toLocaleTimeString([], { timeStyle: "short" });

export function ago(time) {
  if (!time) return "never";
  const seconds = (Date.now() - new Date(time)) / 1000;
  const [unit, length] =
    [
      ["d", 86400],
      ["h", 3600],
      ["min", 60],
    ].find(([, length]) => seconds >= length) ?? [];
  return h(
    "time",
    { title: new Date(time).toLocaleString() },
    unit ? `${Math.floor(seconds / length)} ${unit} ago` : "just now",
  );
}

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

/** A modal form. It closes when `act` has gone through, and shows the error if it has not. */
export function dialog(title, content, { action, act, look = "primary" } = {}) {
  const problem = h("p.problem", { role: "alert" });
  const go = action && h(`button.${look}`, action);
  const onsubmit = async (event) => {
    event.preventDefault();
    if (!go) return;
    go.disabled = true;
    try {
      await act(Object.fromEntries(new FormData(event.target)));
      box.close();
    } catch (error) {
      problem.textContent = sentence(error.message);
    }
    go.disabled = false;
  };
  const buttons = h(
    "div.row.end",
    button(go ? "Cancel" : "Done", () => box.close()),
    go,
  );
  const box = h(
    "dialog",
    { "aria-label": title, onclose: () => box.remove() },
    h("form.stack", { onsubmit }, h("h2", title), content, problem, buttons),
  );
  document.body.append(box);
  box.showModal();
}

/** The one card of a page that a link opens. */
export function sheet() {
  const card = h("main.card.stack");
  document.body.classList.add("sheet");
  document.body.append(brand(), card);
  return card;
}
