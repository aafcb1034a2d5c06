// The signature pad.

import { columns } from "../../client/samples.js";
import { h } from "../lib/dom.js";
import { button } from "../lib/ui.js";

const [MIN_POINTS, MAX_POINTS] = [10, 6000];

export function signature(submit) {
  let points = [];
  let pointer = null;
  let stroke = 0;
  const ink = h("path");

  function draw() {
    ink.setAttribute(
      "d",
      points.map((p, i) => `${p.stroke === points[i - 1]?.stroke ? "" : `M${p.x} ${p.y}`}L${p.x} ${p.y}`).join(""),
    );
    done.disabled = points.length < MIN_POINTS;
  }
  function note(event) {
    const { left, top } = paper.getBoundingClientRect();
    const finer = event.getCoalescedEvents?.();
    for (const { timeStamp: t, clientX, clientY, pressure } of finer?.length ? finer : [event]) {
      points.push({ t, x: clientX - left, y: clientY - top, stroke, ...(event.pointerType === "pen" && { pressure }) });
    }
    draw();
  }
  function clear() {
    points = [];
    draw();
  }
  function finish() {
    const step = Math.ceil(points.length / MAX_POINTS);
    const names = ["t", "x", "y", "stroke", ...(points.every((point) => "pressure" in point) ? ["pressure"] : [])];
    const sample = columns(
      points.filter((_, index) => index % step === 0),
      names,
    );
    clear();
    submit(sample);
  }

  const paper = h(
    "svg.paper",
    {
      role: "img",
      "aria-label": "Signature pad. Sign with a finger, pen or mouse.",
      onpointerdown(event) {
        if (event.button || (pointer !== null && event.pointerType !== "pen")) return; // a resting palm
        if (pointer !== null) points = points.filter((point) => point.stroke !== stroke);
        paper.setPointerCapture((pointer = event.pointerId));
        stroke += 1;
        note(event);
      },
      onpointermove: (event) => void (event.pointerId === pointer && note(event)),
      onlostpointercapture: (event) => void (event.pointerId === pointer && (pointer = null)),
    },
    h("line", { x1: "8%", x2: "92%", y1: "76%", y2: "76%" }),
    h("text", { x: "8%", y: "88%" }, "Sign here"),
    ink,
  );
  const done = button("Done", finish, "primary");
  draw();
  return h("div.stack", paper, h("div.row.even", button("Clear", clear), done));
}
