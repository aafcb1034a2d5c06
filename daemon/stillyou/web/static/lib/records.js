// How what is stored reads, to an operator and to the person whom it is about.

import { h } from "./dom.js";
import { exactly } from "./ui.js";
import { sentence } from "./words.js";

const STAGES = { draft: ", learning", candidate: ", claimed but not yet borne out" };
const OUTCOMES = { failed: "failed", unfinished: "began, and has not ended" };

/** Terms with their values. A pair without a value is left out. */
export const facts = (pairs) =>
  h(
    "dl",
    pairs
      .filter((pair) => pair?.[1])
      .map(([term, value]) => [h("dt", { "data-key": term }, term), h("dd", { "data-key": term }, value)]),
  );

export const templateLine = ({ signal, context, stage }) =>
  h("div", `${signal === "keys" ? "typing" : signal} (${context})`, h("span.muted", STAGES[stage]));

/** An entry of the audit trail. `about` says whom it was about. */
export const auditEntry = ({ id, time, actor, action, device, details, outcome }, about) =>
  h(
    outcome === "done" ? "li.paused" : "li.challenged",
    { "data-key": id },
    h("div.row.apart", h("strong", action), h("span.muted.small", exactly(time))),
    h("p.muted", `By ${actor}`, about, device && `, on ${device}`),
    details && h("p.muted.small", details),
    outcome in OUTCOMES && h("p.warning.small", sentence(`it ${OUTCOMES[outcome]}`)),
  );
