// Where the client may listen. A field is left alone unless its kind, or the site's mark, says that it takes prose.

const SECRET_USE = /\b(current-password|new-password|one-time-code|username|cc-[a-z-]+)\b/i;
const SEARCH_OR_MARKED = "[type=search], [role=searchbox], [data-stillyou]";
const DECLINED = "[data-stillyou=false i]"; // how React and Vue write a mark that is off
const [KEYPAD_LETTERS, KEYPAD_TEXT] = [80, 2000]; // characters at most: without white space, and with it

const wasPassword = new WeakSet(); // "show password" makes a text field of it

/** Remember password fields, so that one stays private when it is shown. */
export function rememberPasswords(on, signal) {
  const types = new MutationObserver((changes) => {
    for (const { oldValue, target } of changes) if (oldValue?.toLowerCase() === "password") wasPassword.add(target);
  });
  types.observe(document, { subtree: true, attributeFilter: ["type"], attributeOldValue: true });
  signal.addEventListener("abort", () => types.disconnect());
  on("focusin", (event) => {
    const [field] = event.composedPath(); // in a shadow root too, where the observer cannot see
    if (field.type === "password") wasPassword.add(field);
  });
}

/** Whether a node is `data-private`, or inside such an element: in the markup, or where a slot shows it. */
export function isPrivate(node) {
  for (; node; node = node.assignedSlot ?? node.parentNode ?? node.host) {
    if (node.hasAttribute?.("data-private")) return true;
  }
  return false;
}

function isSecret(node) {
  const element = node instanceof Element ? node : node.parentElement;
  return (
    isPrivate(node) ||
    element.type === "password" ||
    wasPassword.has(element) ||
    SECRET_USE.test(element.getAttribute("autocomplete")) ||
    (getComputedStyle(element).webkitTextSecurity || "none") !== "none"
  );
}

/** The nodes at both ends of the selection. An editor has the focus as a whole, though a part of it may be private. */
function caret(editor) {
  const root = editor.getRootNode();
  const selection = root.getSelection?.() ?? getSelection();
  return [selection.anchorNode, selection.focusNode];
}

/** Whether keys that go to this element may be captured. */
export function takesProse(element) {
  if (!(element instanceof HTMLElement) || isSecret(element) || element.matches(DECLINED)) return false;
  if (element.localName === "textarea") return true;
  if (element.localName === "input")
    return ["text", "search"].includes(element.type) && element.matches(SEARCH_OR_MARKED);
  // An element that only inherits being editable may be a closed shadow root around any kind of field.
  if (!element.isContentEditable || !element.hasAttribute("contenteditable")) return false;
  if (element.ariaMultiLine === "false" && !element.matches(SEARCH_OR_MARKED)) return false;
  return caret(element).every((node) => element.contains(node) && !isSecret(node));
}

function focused(root = document) {
  const inner = root.activeElement?.shadowRoot;
  return inner?.activeElement ? focused(inner) : root.activeElement;
}

/** Whether the focus is anywhere that a secret could be going: any field but one for prose, a frame, or the unknown. */
export function mayBeEnteringSecret() {
  const element = focused();
  if (!element || takesProse(element)) return false;
  return isPrivate(element) || !element.matches("body, main, a, button, summary, video");
}

/** Whether an element is, or is part of, something that shows the ten digits and little else. */
function inKeypad(element) {
  for (let node = element; node?.textContent?.length < KEYPAD_TEXT; node = node.parentNode ?? node.host) {
    const labels = [...node.querySelectorAll("input[type=button], input[type=submit]")].map((key) => key.value);
    const text = [node.textContent, ...labels].join("").replace(/\s/g, "");
    if (text.length < KEYPAD_LETTERS && new Set(text.match(/\d/g)).size === 10) return true;
  }
  return false;
}

let pointedAt = { element: null, keypad: false }; // reading a page's text at each move would be slow

/** Whether a position over this node could give a secret away, as it does on a PIN pad or an on-screen keyboard. */
export function mayPointAtSecret(element) {
  if (!(element instanceof Element)) return true;
  if (pointedAt.element !== element) pointedAt = { element, keypad: inKeypad(element) };
  return pointedAt.keypad || [element, focused()].some((each) => each && isSecret(each));
}
