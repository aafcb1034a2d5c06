// One device: its timeline, its events with the reason for each alarm, and what an operator can do.

import * as actions from "./actions.js";
import { EVENTS, chart } from "./chart.js";
import { METHODS } from "./pads.js";
import { ago, badge, button, clock, h, level, patch, percent, sentence, unscorable } from "./ui.js";

const facts = (pairs) =>
  h(
    "dl",
    pairs.filter(Boolean).map(([term, value]) => [h("dt", term), h("dd", value)]),
  );

export function deviceView(page, name) {
  const root = h("div.stack");

  async function load() {
    try {
      const device = await page.session.call("GET", `devices/${name}`);
      return [device, await page.session.call("GET", `users/${device.user}`)];
    } catch (error) {
      if (error.status === 404) return [];
      throw error;
    }
  }

  function entry({ event, why, mark }) {
    const [label, look] = EVENTS[event.type];
    const set = (whose) =>
      page.session
        .call("PUT", `devices/${name}/events/${event.seq}/mark`, { mark: whose })
        .then(page.refresh, page.trouble);
    const choice = (whose, text) =>
      h(
        "button",
        {
          "aria-pressed": `${mark === whose}`,
          disabled: !page.full,
          onclick: () => set(mark === whose ? null : whose),
        },
        text,
      );
    const differences = Object.entries(event.differences ?? {});
    return h(
      `li.${look}`,
      h(
        "div.row.apart",
        h("strong", label, !event.enforce && h("span.muted.small", " not enforced")),
        h("span.muted.small", ago(event.time)),
      ),
      h("p.muted", sentence(event.detail + (event.by ? `, by ${event.by}` : ""))),
      why &&
        h(
          "p",
          { title: differences.map(([trait, [usual, seen]]) => `${trait}: usually ${usual}, then ${seen}`).join("\n") },
          h("strong", "Why: "),
          why,
        ),
      event.type === "reauth" &&
        h(
          "div.row.wrap",
          h("span.muted.small", "This was"),
          h("div.tabs", choice("owner", "the owner"), choice("intruder", "an intruder")),
        ),
    );
  }

  function controls(device) {
    const act = (label, action, look) => button(label, () => action(page, device), look);
    const alarmed = Boolean(device.challenge);
    return h(
      "div.row.wrap",
      act(alarmed ? "Clear" : "Vouch for the owner", actions.clear, alarmed ? "primary" : "plain"),
      device.state === "paused" ? act("Resume", actions.resume, "primary") : !alarmed && act("Pause", actions.pause),
      device.kind === "phone" ? act("Connect the phone", actions.phoneLink) : act("Set-up link", actions.setUpLink),
    );
  }

  function show([device, user]) {
    const back = h("a.back", { href: "#/" }, "← Devices");
    if (!device)
      return patch(
        root,
        back,
        h("div.card.empty", h("h1", `There is no device ${name}`), h("p.muted", "It may have been erased.")),
      );
    const { name: measure, value, bar } = level(device);
    const width = page.main.clientWidth - 74; // less the paddings of the page and the card
    const events = device.events.map(({ event }) => event).reverse();
    const empty = device.state === "enrolling" ? "Trust is judged once enrolment is done" : "No recent evidence";
    const profile = device.templates.map((t) =>
      h(
        "div",
        `${t.signal === "keys" ? "typing" : t.signal} (${t.context})`,
        !t.complete && h("span.muted", ", learning"),
        t.lapses && h("span.muted", ", unconfirmed"),
      ),
    );
    const siblings = user.devices.filter((other) => other !== name);
    const act = (label, action, look) => button(label, () => action(page, device), look);
    patch(
      root,
      back,
      h("div.row.heading", h("h1", name, badge(device.state)), page.full && controls(device)),
      h(
        "section.card.stack",
        h(
          "p.figure",
          h("strong", percent(value)),
          ` ${measure}`,
          measure === "trust" && !device.last_evidence && ", with no evidence yet",
        ),
        device.state === "enrolling" && bar,
        unscorable(device),
        chart(device.timeline, events, { threshold: device.threshold, width, height: 220, empty }),
      ),
      h(
        "div.columns",
        h(
          "section.card.stack",
          h("h2", "Events"),
          events.length
            ? h("ul.events", device.events.map(entry))
            : h("p.muted", "None yet. Enrolment, alarms and their reasons show here."),
        ),
        h(
          "aside.card.stack",
          h("h2", "Details"),
          facts([
            ["User", device.user],
            ["Kind", device.kind],
            ["Alarms", device.enforce ? "enforced" : "not enforced"],
            device.paused_until && [
              "Paused until",
              `${new Date(device.paused_until).toLocaleDateString()} ${clock(device.paused_until)}`,
            ],
            ["Last seen", [ago(device.last_seen), !device.online && ", offline"]],
            ["Last evidence", ago(device.last_evidence)],
            ["Last verified", ago(device.verified_at)],
            ["Answers with", user.methods.map((method) => METHODS[method].name).join(", ") || "nothing yet"],
            ["Has learned", profile.length ? profile : "nothing yet"],
            siblings.length > 0 && [
              "Also uses",
              siblings.slice(0, 20).map((other) => h("div", h("a", { href: `#/devices/${other}` }, other))),
            ],
          ]),
          page.full &&
            h(
              "div.row.wrap",
              act("Export", actions.exportUser),
              act("Reset", actions.reset, "wary"),
              act("Erase", actions.erase, "wary"),
            ),
        ),
      ),
    );
  }

  return { load, show, nodes: root };
}
