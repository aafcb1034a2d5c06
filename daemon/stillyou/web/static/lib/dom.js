// Making and updating elements. Text only ever enters a page as text nodes.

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

/** What makes two nodes the same thing. The attribute `data-key` ties an element to its record. */
const identity = (node) => `${node.nodeName} ${node.dataset?.key ?? node.classList?.[0]}`;

function update(old, fresh) {
  if (old instanceof Text) return void (old.data === fresh.data || (old.data = fresh.data));
  for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  for (const name in { ...old.handlers, ...fresh.handlers }) old[name] = fresh.handlers[name] ?? null;
  old.handlers = fresh.handlers;
  reconcile(old, [...fresh.childNodes]);
}

function reconcile(parent, fresh) {
  const unused = Map.groupBy(parent.childNodes, identity);
  const kept = fresh.map((node) => {
    const old = unused.get(identity(node))?.shift();
    if (old) update(old, node);
    return old ?? node;
  });
  for (const node of [...unused.values()].flat()) node.remove();
  kept.forEach((node, index) => {
    if (parent.childNodes[index] !== node) parent.insertBefore(node, parent.childNodes[index] ?? null);
  });
}

/** Like `fill`, but it changes only what differs, so that focus, hover and selection stay with their record. */
export function patch(parent, ...children) {
  const focused = document.activeElement;
  reconcile(
    parent,
    shown(children).map((child) => (child instanceof Node ? child : new Text(child))),
  );
  if (focused !== document.activeElement) focused?.focus({ preventScroll: true }); // moving an element blurs it
}
