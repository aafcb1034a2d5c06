// The list of devices. The daemon searches and pages it, so its size does not matter here.

import { h, patch } from "../lib/dom.js";
import { badge, button, exactly, level } from "../lib/ui.js";
import { ago, percent, sentence } from "../lib/words.js";
import { addDevice } from "./actions.js";
import { absence, looks, standing } from "./events.js";

const PAGE = 50;
const ALARMS = 8;
const STATES = ["locked", "challenged", "trusted", "enrolling", "paused"];

const deviceLink = (name) => h("a", { href: `#/devices/${name}` }, name);

function trust(device) {
  const { name, value, bar } = level(device);
  if (absence(device)) return h("span.muted.small", "unknown");
  if (device.unscorable) return h("span.warning.small", "not scored");
  if (device.state !== "enrolling" && !device.last_evidence) return h("span.muted.small", "no evidence");
  return h("div.level", bar, h("span", percent(value), h("span.muted.wide", ` ${name}`)));
}

function row(device) {
  const notes = [
    device.label,
    device.kind !== "generic" && device.kind,
    device.user !== device.device && device.user,
    !device.enforce && "alerts only",
  ];
  return h(
    "tr",
    { "data-key": device.device },
    h("th", { scope: "row" }, deviceLink(device.device), h("div.muted.small", notes.filter(Boolean).join(" · "))),
    h("td", standing(device)),
    h("td", trust(device)),
    h("td.muted.wide", ago(device.last_seen)),
  );
}

const alarm = ({ event, why, mark }, isOpen) =>
  h(
    `li.${isOpen ? "locked" : looks(event)[1]}`,
    { "data-key": event.id },
    h("div.row.apart", h("strong", deviceLink(event.device)), isOpen && badge("open", "locked")),
    h("p.muted", sentence(why || event.detail)),
    h("p.muted.small", exactly(event.time), mark && ` · marked as the ${mark}'s`),
  );

export function listView(page) {
  const query = {};
  const given = () => new URLSearchParams(Object.entries(query).filter(([, value]) => value));
  const address = () => `#/${given().size ? "?" : ""}${given()}`;
  function change(values) {
    Object.assign(query, { offset: 0 }, values);
    history.replaceState(null, "", address()); // so that the search outlasts a reload
    page.refresh();
  }
  const search = h("input", {
    type: "search",
    maxlength: 64,
    placeholder: "Device or user",
    "aria-label": "Search",
    "aria-keyshortcuts": "/",
    oninput: () => change({ search: search.value }),
  });
  const [tiles, list, alarms] = [h("div.tiles"), h("section.card.flush"), h("aside.card.stack")];
  const add = () => page.full && button("Add a device", () => addDevice(page), "primary");
  addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target.matches("input")) return;
    event.preventDefault();
    search.focus();
  });

  const load = () =>
    Promise.all(
      [`devices?${given()}&limit=${PAGE}`, `alarms?open=true&limit=${ALARMS}`, `alarms?limit=${ALARMS}`].map((path) =>
        page.session.call("GET", path),
      ),
    );

  const empty = () =>
    query.search || query.state
      ? h(
          "div.empty",
          h("h2", "No device matches"),
          button("Show all", () => change({ search: (search.value = ""), state: "" })),
        )
      : h(
          "div.empty",
          h("h2", "No devices yet"),
          h("p.muted", "A device is one person's seat: a desktop login, a browser or a phone."),
          page.full && h("div.row", h("a.button", { href: "/try" }, "Try it on your own hands"), add()),
        );

  function pager(total) {
    const turn = (label, offset) =>
      h("button.plain", { disabled: offset < 0 || offset >= total, onclick: () => change({ offset }) }, label);
    const range = `${(query.offset + 1).toLocaleString()}–${Math.min(total, query.offset + PAGE).toLocaleString()}`;
    return h(
      "div.row.pager",
      h("span.muted", `${range} of ${total.toLocaleString()}`),
      turn("Previous", query.offset - PAGE),
      turn("Next", query.offset + PAGE),
    );
  }

  function show([{ devices, counts, total }, open, latest]) {
    const others = latest.filter(({ event }) => !open.some((its) => its.event.id === event.id));
    if (query.offset && !devices.length) return change({});
    const tile = (state) =>
      h(
        `button.tile.${state}`,
        {
          "aria-pressed": `${query.state === state}`,
          "data-none": !counts[state],
          onclick: () => change({ state: query.state === state ? "" : state }),
        },
        h("strong", counts[state].toLocaleString()),
        h("span", state),
      );
    const head = h("thead", h("tr", h("th", "Device"), h("th", "State"), h("th", "Trust"), h("th.wide", "Last seen")));
    patch(tiles, STATES.map(tile));
    patch(list, total ? [h("table", head, h("tbody", devices.map(row))), total > PAGE && pager(total)] : empty());
    patch(
      alarms,
      h("h2", "Latest alarms"),
      open.length + others.length
        ? h(
            "ul.events",
            open.map((its) => alarm(its, true)),
            others.map((its) => alarm(its, false)),
          )
        : h("p.muted", "None. When a device is challenged or falls silent, the reason shows here."),
    );
  }

  const nodes = [h("div.row.heading", h("h1", "Devices"), search, add()), tiles, h("div.columns", list, alarms)];

  /** The view, with the search, filter and page that `hash` names. */
  function open(hash) {
    const asked = new URLSearchParams(hash.split("?")[1]);
    query.search = search.value = asked.get("search") ?? "";
    query.state = STATES.find((state) => state === asked.get("state"));
    query.offset = Math.max(0, parseInt(asked.get("offset")) || 0);
    return { load, show, nodes };
  }
  return { open, address };
}
