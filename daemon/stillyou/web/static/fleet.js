// The list of devices. The daemon searches and pages it, so its size does not matter here.

import { addDevice } from "./actions.js";
import { EVENTS } from "./chart.js";
import { ago, badge, button, h, level, patch, percent, sentence } from "./ui.js";

const PAGE = 50;
const STATES = ["locked", "challenged", "trusted", "enrolling", "paused"];

const deviceLink = (name) => h("a", { href: `#/devices/${name}` }, name);

function row(device) {
  const { name, value, bar } = level(device);
  const notes = [
    device.kind !== "generic" && device.kind,
    device.user !== device.device && device.user,
    !device.enforce && "alerts only",
  ];
  const judged = device.state === "enrolling" || device.last_evidence;
  return h(
    "tr",
    h("th", { scope: "row" }, deviceLink(device.device), h("div.muted.small", notes.filter(Boolean).join(" · "))),
    h("td", badge(device.state)),
    h(
      "td",
      device.unscorable
        ? h("span.warning.small", "not scored")
        : judged
          ? h("div.level", bar, h("span", percent(value), h("span.muted.wide", ` ${name}`)))
          : h("span.muted.small", "no evidence"),
    ),
    h("td.muted.wide", ago(device.last_seen)),
  );
}

const alarm = ({ event, why, mark }) =>
  h(
    `li.${EVENTS[event.type][1]}`,
    h("div.row.apart", h("strong", deviceLink(event.device)), h("span.muted.small", ago(event.time))),
    h("p.muted", sentence(why || event.detail)),
    mark && h("p.small", `Marked as the ${mark}'s`),
  );

export function fleetView(page) {
  const query = { search: "", state: "", offset: 0 };
  const change = (values) => page.refresh(Object.assign(query, { offset: 0 }, values));
  const search = h("input", {
    type: "search",
    maxlength: 64,
    placeholder: "Search devices and users",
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

  function load() {
    const given = new URLSearchParams(Object.entries({ ...query, limit: PAGE }).filter(([, value]) => value));
    return Promise.all([page.session.call("GET", `devices?${given}`), page.session.call("GET", "alarms?limit=8")]);
  }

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

  function show([{ devices, counts, total }, recent]) {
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
      recent.length
        ? h("ul.events", recent.map(alarm))
        : h("p.muted", "None. When a device is challenged or falls silent, the reason shows here."),
    );
  }

  return {
    load,
    show,
    nodes: [h("div.row.heading", h("h1", "Devices"), search, add()), tiles, h("div.columns", list, alarms)],
  };
}
