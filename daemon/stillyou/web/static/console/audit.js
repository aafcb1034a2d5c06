// The audit trail: who did or read what, about everybody or about one user.

import { h, patch } from "../lib/dom.js";
import { auditEntry } from "../lib/records.js";
import { button } from "../lib/ui.js";

const PAGE = 50;

export const auditAddress = (user) => `#/audit${user ? `?${new URLSearchParams({ user })}` : ""}`;

export function auditView(page, user) {
  const root = h("div.stack");
  const earlier = []; // for each page that has been turned, the entry that it ended with

  function load() {
    const query = new URLSearchParams({ user, limit: PAGE + 1, ...(earlier.length && { before: earlier.at(-1) }) });
    return page.session.call("GET", `audit?${query}`);
  }

  function show(entries) {
    const shown = entries.slice(0, PAGE);
    const about = (whom) => !user && whom && [", about ", h("a", { href: auditAddress(whom) }, h("strong", whom))];
    const list = shown.map((entry) => auditEntry(entry, about(entry.user)));
    patch(
      root,
      user && h("a.back", { href: auditAddress() }, "← Everybody"),
      h("h1", user ? `Audit trail of ${user}` : "Audit trail"),
      h(
        "section.card.stack",
        list.length ? h("ul.events", list) : h("p.muted", "Nothing is recorded."),
        h(
          "div.row.end",
          earlier.length > 0 && button("Newer", () => page.refresh(earlier.pop())),
          entries.length > PAGE && button("Older", () => page.refresh(earlier.push(shown.at(-1).id))),
        ),
      ),
    );
  }

  return { load, show, nodes: root };
}
