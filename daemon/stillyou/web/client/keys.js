// Typing, for `in/keys`.

import { takesProse } from "./privacy.js";
import { columns, timeOf } from "./samples.js";

const LONGEST_HOLD = 3000; // ms

/** Every digit is sent as the same key: numbers in prose are often secrets, and the daemon scores none. */
function codeOf({ code, key }) {
  return /^(Digit|Numpad)\d$/.test(code) || /^\p{Nd}$/u.test(key) ? "Digit0" : code || "Unidentified";
}

export function captureKeys(on) {
  const strokes = [];
  const held = new Map();
  on("keydown", (event) => {
    if (!event.isTrusted || event.repeat || !takesProse(event.composedPath()[0])) return;
    strokes.push({ code: codeOf(event), down: timeOf(event), up: null });
    held.set(event.code, strokes.at(-1));
  });
  // At the edge of a private part of an editor, only the input shows on which side a key has landed.
  on("input", (event) => {
    if (!takesProse(event.composedPath()[0]) && strokes.at(-1)?.up === null) strokes.pop();
  });
  on("keyup", (event) => {
    if (!event.isTrusted || !held.has(event.code)) return;
    held.get(event.code).up = timeOf(event);
    held.delete(event.code);
  });
  return (all) => {
    const waiting = new Set([...held.values()].filter(({ down }) => !all && Date.now() - down < LONGEST_HOLD));
    const first = strokes.findIndex((stroke) => waiting.has(stroke));
    const ready = strokes.splice(0, first < 0 ? strokes.length : first);
    const input = matchMedia("(pointer: coarse)").matches ? "touch" : "keyboard";
    return ready.length && { ...columns(ready, ["code", "down", "up"]), input };
  };
}
