// Trust, one step for each piece of evidence, so that hours of idling take no room.

import { h } from "../lib/dom.js";
import { clock, percent } from "../lib/words.js";
import { looks } from "./events.js";

const [LEFT, RIGHT, TOP, BOTTOM] = [40, 12, 26, 24];
const LABEL_WIDTH = 72;

/** The step at which an event happened. Several steps share a time when a device catches up. */
function stepOf(event, points) {
  const time = new Date(event.time) / 1000;
  const exact = points.findIndex(([at, trust]) => Math.abs(at - time) < 0.002 && trust === event.trust);
  return exact < 0 ? points.findLastIndex(([at]) => at < time + 0.002) : exact;
}

/** `points` are pairs of Unix time and trust; `events` come oldest first. */
export function chart(points, events, { threshold = 0.5, width, height, empty }) {
  const steps = Math.max(points.length - 1, 12);
  const x = (step) => Math.round(LEFT + (step / steps) * (width - LEFT - RIGHT));
  const y = (trust) => Math.round(TOP + (1 - trust) * (height - TOP - BOTTOM));
  const line = points.map(([, trust], step) => `${step ? "L" : "M"}${x(step)} ${y(trust)}`).join("");
  const last = points.length - 1;

  const rule = (trust) => [
    h(trust === threshold ? "line.threshold" : "line", { x1: LEFT, x2: width - RIGHT, y1: y(trust), y2: y(trust) }),
    h("text", { x: LEFT - 7, y: y(trust) + 4, "text-anchor": "end" }, percent(trust)),
  ];
  let labelled = -Infinity;
  const marker = (event) => {
    const [step, [label, look]] = [stepOf(event, points), looks(event)];
    if (step < 0) return null;
    const at = Math.min(Math.max(x(step), LEFT + 20), width - LABEL_WIDTH / 2);
    const fits = at - labelled >= LABEL_WIDTH;
    if (fits) labelled = at;
    return h(
      `g.marker.${look}`,
      h("title", `${label} at ${clock(event.time)}: ${event.detail}`),
      h("line", { x1: x(step), x2: x(step), y1: TOP - 6, y2: y(0) }),
      h("circle", { cx: x(step), cy: y(points[step][1]), r: 5 }),
      fits && h("text", { x: at, y: TOP - 12, "text-anchor": "middle" }, label),
    );
  };
  const tick = (step, anchor) =>
    h("text", { x: x(step), y: height - 5, "text-anchor": anchor }, clock(1000 * points[step][0]));

  const summary = last < 0 ? empty : `Trust over the last ${points.length} steps, now ${percent(points[last][1])}`;
  return h(
    "svg.chart",
    { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": summary },
    h("rect", { x: LEFT, y: y(threshold), width: width - LEFT - RIGHT, height: y(0) - y(threshold) }),
    [0, threshold, 1].map(rule),
    h("text.limit", { x: LEFT + 8, y: y(threshold) + 16 }, "threshold"),
    last < 0
      ? h("text.empty", { x: (width + LEFT) / 2, y: y(0.72), "text-anchor": "middle" }, empty)
      : [
          h("path.area", { d: `${line}V${y(0)}H${LEFT}z` }),
          h("path.trace", { d: line }),
          h("circle.now", { cx: x(last), cy: y(points[last][1]), r: 3.5 }),
          events.map(marker),
          tick(0, "start"),
          x(last) > LEFT + 2 * LABEL_WIDTH && tick(last, "end"),
        ],
  );
}
