// One device: its timeline, its events with the reason for each alarm, and what an operator can do.

import { METHODS } from "../answers/methods.js";
import { h, patch } from "../lib/dom.js";
import { facts, templateLine } from "../lib/records.js";
import { button, exactly, level, unscorable } from "../lib/ui.js";
import { ago, clock, percent } from "../lib/words.js";
import * as actions from "./actions.js";
import { auditAddress } from "./audit.js";
import { chart } from "./chart.js";
import { absence, entry, standing } from "./events.js";

const EVENTS_A_PAGE = 50;

const when = (time) => [ago(time), time && h("div.muted.small", exactly(time))];

function figure(device) {
  const { name, value } = level(device);
  if (absence(device)) return h("p.figure", h("strong", "Unknown"), ` Last heard from: ${ago(device.last_seen)}`);
  const unfounded = name === "trust" && !device.last_evidence;
  return h("p.figure", h("strong", percent(value)), ` ${name}`, unfounded && ", with no evidence yet");
}

export function deviceView(page, name, listAddress) {
  const root = h("div.stack");
  const earlier = []; // for each page of events that has been turned, the event that it ended with

  async function load() {
    const get = (path) => page.session.call("GET", path);
    try {
      const device = await get(`devices/${name}?limit=${EVENTS_A_PAGE + 1}`);
      const older = earlier.length && get(`devices/${name}/events?before=${earlier.at(-1)}&limit=${EVENTS_A_PAGE + 1}`);
      return [device, ...(await Promise.all([get(`users/${device.user}`), older || device.events]))];
    } catch (error) {
      if (error.status === 404) return [];
      throw error;
    }
  }

  const act = (device, label, action, look) => button(label, () => action(page, device), look);

  function controls(device) {
    const alarmed = Boolean(device.challenge);
    return h(
      "div.row.wrap",
      act(device, alarmed ? "Clear" : "Vouch for the owner", actions.clear, alarmed ? "primary" : "plain"),
      device.state === "paused" && act(device, "Resume", actions.resume, "primary"),
      device.state !== "paused" &&
        !alarmed && [act(device, "Teach", actions.teach), act(device, "Pause", actions.pause)],
      device.kind === "phone"
        ? act(device, "Connect the phone", actions.phoneLink)
        : act(device, "Set-up link", actions.setUpLink),
    );
  }

  function trust(device) {
    const width = page.main.clientWidth - 74; // less the paddings of the page and the card
    const events = device.events.map(({ event }) => event).reverse();
    const empty = device.state === "enrolling" ? "Trust is judged once enrolment is done" : "No recent evidence";
    return h(
      "section.card.stack",
      figure(device),
      device.state === "enrolling" && level(device).bar,
      unscorable(device),
      device.teaching && h("p.notice", "Teaching: input here is being learned as the owner's, not judged."),
      chart(device.timeline, events, { threshold: device.threshold, width, height: 220, empty }),
    );
  }

  function history(device, events) {
    const shown = events.slice(0, EVENTS_A_PAGE);
    return h(
      "section.card.stack",
      h("h2", "Events"),
      shown.length
        ? h(
            "ul.events",
            shown.map((its) => entry(page, device, its)),
          )
        : h("p.muted", "None yet. Enrolment, alarms and their reasons show here."),
      h(
        "div.row.end",
        earlier.length > 0 && button("Newer", () => page.refresh(earlier.pop())),
        events.length > shown.length && button("Older", () => page.refresh(earlier.push(shown.at(-1).event.seq))),
      ),
    );
  }

  function details(device, user) {
    const withdraw = ({ id }) => act({ ...device, template: id }, "Undo the claim", actions.undoLearning);
    const profile = device.templates.map((its) =>
      h("div", { "data-key": its.id }, templateLine(its), page.full && its.stage === "candidate" && withdraw(its)),
    );
    const siblings = user.devices.filter((other) => other !== name);
    const link = (other) => h("div", { "data-key": other }, h("a", { href: `#/devices/${other}` }, other));
    return h(
      "aside.card.stack",
      h("h2", "Details"),
      facts([
        ["Label", device.label],
        ["User", user.label ? `${user.label} (${user.user})` : user.user],
        ["Group", user.group],
        ["Kind", device.kind],
        ["Alarms", device.enforce ? "enforced" : "not enforced"],
        device.paused_until && ["Paused until", clock(device.paused_until)],
        ["Last seen", when(device.last_seen)],
        ["Last evidence", when(device.last_evidence)],
        ["Last verified", when(device.verified_at)],
        ["Answers with", user.methods.map((method) => METHODS[method].name).join(", ") || "nothing yet"],
        ["Has learned", profile.length ? profile : "nothing yet"],
        siblings.length > 0 && ["Also uses", siblings.slice(0, 20).map(link)],
      ]),
      page.full &&
        h(
          "div.row.wrap",
          h("a.button", { href: auditAddress(device.user) }, "Audit trail"),
          act(device, "Export", actions.exportUser),
          act({ ...device, siblings }, "Reset", actions.reset, "wary"),
          act({ ...device, siblings }, "Erase", actions.erase, "wary"),
        ),
    );
  }

  function show([device, user, events]) {
    patch(
      root,
      h("a.back", { href: listAddress }, "← Devices"),
      device
        ? [
            h("div.row.heading", h("h1", name, standing(device)), page.full && controls(device)),
            trust(device),
            h("div.columns", history(device, events), details(device, user)),
          ]
        : h("div.card.empty", h("h1", `There is no device ${name}`), h("p.muted", "It may have been erased.")),
    );
  }

  return { load, show, nodes: root };
}
