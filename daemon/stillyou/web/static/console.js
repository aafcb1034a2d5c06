// The console: one view at a time, read anew each second while the tab is in view.

import { auditView } from "./console/audit.js";
import { deviceView } from "./console/device.js";
import { listView } from "./console/list.js";
import { shell } from "./console/shell.js";
import { fill } from "./lib/dom.js";

const page = { ...(await shell()), refresh };
const list = listView(page);
let view, timer;
let turn = 0;

async function refresh() {
  const mine = ++turn;
  clearTimeout(timer);
  try {
    const data = await view.load();
    if (mine !== turn) return;
    view.show(data);
    page.trouble(null);
  } catch (error) {
    if (mine !== turn) return;
    page.trouble(error);
  }
  if (!document.hidden) timer = setTimeout(refresh, 1000);
}

function navigate() {
  const name = location.hash.match(/^#\/devices\/([a-z0-9_-]+)$/)?.[1];
  const [path, query] = location.hash.split("?");
  const audit = path === "#/audit" && page.full;
  if (audit) view = auditView(page, new URLSearchParams(query).get("user") ?? "");
  else view = name ? deviceView(page, name, list.address()) : list.open(location.hash);
  document.title = `${audit ? "Audit trail" : (name ?? "Devices")} · stillyou`;
  fill(page.main, view.nodes);
  refresh();
}

addEventListener("hashchange", () => {
  navigate();
  page.main.focus({ preventScroll: true });
  scrollTo(0, 0);
});
document.addEventListener("visibilitychange", () => document.hidden || refresh());
navigate();
