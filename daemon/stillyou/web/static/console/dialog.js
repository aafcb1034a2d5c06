// The console's modal forms.

import { h } from "../lib/dom.js";
import { button } from "../lib/ui.js";
import { sentence } from "../lib/words.js";

/** A modal form. It closes when `act` has gone through, and shows the error if it has not. */
export function dialog(title, content, { action, act, look = "primary" } = {}) {
  const problem = h("p.problem", { role: "alert" });
  const go = action && h(`button.${look}`, action);
  const cancel = button(go ? "Cancel" : "Done", () => box.close());

  // A request that has been sent cannot be taken back, so nothing offers to.
  function setBusy(busy) {
    go.disabled = cancel.disabled = busy;
    box.setAttribute("closedby", busy ? "none" : "closerequest");
  }
  async function onsubmit(event) {
    event.preventDefault();
    if (!go) return;
    problem.textContent = "";
    setBusy(true);
    try {
      await act(Object.fromEntries(new FormData(event.target)));
      box.close();
    } catch (error) {
      problem.textContent = sentence(error.message) + (error.status ? "" : " This may or may not have been done.");
      if (!box.open) dialog(title, problem);
    }
    setBusy(false);
  }

  const box = h(
    "dialog",
    { "aria-label": title, onclose: () => box.remove() },
    h("form.stack", { onsubmit }, h("h2", title), content, problem, h("div.row.end", cancel, go)),
  );
  document.body.append(box);
  box.showModal();
}

// A dialog belongs to the view that opened it.
addEventListener("hashchange", () => document.querySelectorAll("dialog").forEach((box) => box.close()));
