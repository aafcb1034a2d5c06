// The PIN pad, for fingers, a pen, a mouse or the keyboard.

import { columns } from "../../client/samples.js";
import { h } from "../lib/dom.js";
import { button } from "../lib/ui.js";

const [MIN_TAPS, MAX_TAPS] = [4, 32];

export function pin(submit) {
  let taps = [];
  const held = new Map(); // by pointer or key
  const dots = h("output.dots");

  function show() {
    dots.textContent = "●".repeat(taps.length);
    dots.ariaLabel = `${taps.length} digits entered`;
    ok.disabled = taps.length < MIN_TAPS;
  }
  function clear() {
    taps = [];
    show();
    pad.focus({ preventScroll: true });
  }
  function press(source, code, event, more) {
    if (taps.length < MAX_TAPS) held.set(source, taps[taps.push({ code, down: event.timeStamp, ...more }) - 1]);
    show();
  }
  function release(source, event, more) {
    Object.assign(held.get(source) ?? {}, { up: event.timeStamp }, more);
    held.delete(source);
  }
  function finish() {
    if (taps.length < MIN_TAPS) return clear(); // or the next try would be added to it
    const names = ["code", "down", "up", "x", "y", "up_x", "up_y", "pressure", "size"];
    const sample = columns(
      taps,
      names.filter((name) => name === "up" || taps.some((tap) => name in tap)),
    );
    clear();
    submit(sample);
  }
  function offset({ target, clientX, clientY }) {
    const { left, top, width, height } = target.getBoundingClientRect();
    return [clientX - left - width / 2, clientY - top - height / 2];
  }

  const digit = (code) =>
    h(
      "button",
      {
        type: "button",
        tabindex: -1,
        onpointerdown(event) {
          if (event.button) return;
          const [x, y] = offset(event);
          const touch = event.pointerType !== "mouse" && { pressure: event.pressure, size: event.width };
          event.target.setPointerCapture(event.pointerId);
          press(event.pointerId, code, event, { x, y, ...touch });
        },
        onpointerup(event) {
          const [up_x, up_y] = offset(event);
          release(event.pointerId, event, { up_x, up_y });
        },
        onclick: (event) => event.detail || event.pointerType || press(null, code, event), // a screen reader's
      },
      code,
    );

  const ok = button("OK", finish, "primary");
  const pad = h(
    "div.pin",
    {
      tabindex: 0,
      role: "group",
      "aria-label": "PIN pad. Type the digits, then Enter.",
      onkeydown(event) {
        if (event.ctrlKey || event.metaKey || event.repeat) return;
        if (/^\d$/.test(event.key)) press(event.code, event.key, event);
        else if (["Backspace", "Delete"].includes(event.key))
          clear(); // a corrected entry has no rhythm
        else if (event.key === "Enter" && !event.target.matches(".quiet")) held.set("Enter", {});
        else return;
        event.preventDefault();
      },
      onkeyup: (event) => (event.key === "Enter" ? held.delete("Enter") && finish() : release(event.code, event)),
    },
    dots,
    [..."123456789"].map(digit),
    button("Clear", clear, "quiet"),
    digit("0"),
    ok,
  );
  show();
  return pad;
}
