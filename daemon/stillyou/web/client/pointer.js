// The mouse and swipes, for `in/pointer`.

import { mayPointAtSecret } from "./privacy.js";
import { columns, timeOf } from "./samples.js";

const [MOVE, PRESS, RELEASE] = [0, 1, 2];
const BUTTONS = [1, 3, 2]; // left, middle and right, as the daemon numbers them
const FRAME = 12; // ms; moves that are closer together tell nothing more
const SHORTEST_SWIPE = 30; // pixels; a tap shows only what was chosen, and is never sent

export function capturePointer(on, guard) {
  const rows = { mouse: [], touch: [] };
  let swipe = null;

  const allowed = (event) =>
    event.isTrusted &&
    !guard.state?.challenge &&
    !document.pointerLockElement &&
    !mayPointAtSecret(event.composedPath()[0]);
  const row = (event, { clientX, clientY }, kind, button = 1) => ({
    t: timeOf(event),
    x: Math.round(clientX),
    y: Math.round(clientY),
    kind,
    button: kind === MOVE ? 0 : button,
  });

  for (const [type, kind] of Object.entries({ pointermove: MOVE, pointerdown: PRESS, pointerup: RELEASE })) {
    on(type, (event) => {
      if (event.pointerType !== "mouse" || !allowed(event)) return;
      // A busy page gets several moves as one event, which would look like a jerky hand.
      for (const move of event.getCoalescedEvents?.().slice(0, -1) ?? []) {
        const gap = Math.min(timeOf(move) - (rows.mouse.at(-1)?.t ?? 0), event.timeStamp - move.timeStamp);
        if (gap >= FRAME) rows.mouse.push(row(move, move, MOVE));
      }
      rows.mouse.push(row(event, event, kind, BUTTONS[event.button] ?? 3));
    });
  }

  // Pointer events end when a finger begins to scroll, and touch events go on.
  on("touchstart", (event) => {
    swipe = event.touches.length === 1 && allowed(event) ? [row(event, event.touches[0], PRESS)] : null;
  });
  on("touchmove", (event) => event.isTrusted && swipe?.push(row(event, event.touches[0], MOVE)));
  on("touchend", (event) => {
    const far = ({ x, y }) => Math.hypot(x - swipe[0].x, y - swipe[0].y) >= SHORTEST_SWIPE;
    if (swipe?.some(far) && allowed(event)) rows.touch.push(...swipe, row(event, event.changedTouches[0], RELEASE));
    swipe = null;
  });

  return () => {
    const input = Object.keys(rows).find((name) => rows[name].length);
    return input && { ...columns(rows[input].splice(0), ["t", "x", "y", "kind", "button"]), input };
  };
}
