// What an operator can do, each behind a dialog that says what will happen.

import { clock, copyable, dialog, h } from "./ui.js";

const NAME = {
  pattern: "[a-z0-9_\\-]{1,64}",
  title: "1 to 64 of a-z, 0-9, _ and -",
  autocapitalize: "off",
  autocomplete: "off",
  spellcheck: "false",
};
const KINDS = {
  agent: "A desktop, with the agent",
  phone: "A phone",
  browser: "A browser",
  generic: "Another MQTT client",
};
const PAUSES = { 900: "15 minutes", 3600: "1 hour", 14400: "4 hours", 86400: "1 day" };

const field = (label, control) => h("label.field", h("span", label), control);
const select = (name, options) =>
  h(
    "select",
    { name },
    Object.entries(options).map(([value, text]) => h("option", { value }, text)),
  );
const check = (name, label) => h("label.row", h("input", { type: "checkbox", name }), label);

function confirm(page, title, text, fields, action, act, look) {
  dialog(title, [h("p.muted", text), fields], { action, look, act: (form) => act(form).then(page.refresh) });
}

export const clear = (page, { device, user }) =>
  confirm(
    page,
    `Is ${user} at ${device}?`,
    "Go on only if you know that the owner is at this device now. This ends any challenge, lock or pause.",
    check("learn", "Learn from what they do in the next minutes"),
    "Yes, it is the owner",
    ({ learn }) => page.session.call("POST", `devices/${device}/clear`, { learn: Boolean(learn) }),
  );

export const pause = (page, { device }) =>
  confirm(
    page,
    `Pause ${device}?`,
    "Nothing is scored or learned during a pause, so the device is unguarded.",
    field("For", select("seconds", PAUSES)),
    "Pause",
    ({ seconds }) => page.session.call("POST", `devices/${device}/pause`, { seconds: Number(seconds) }),
  );

export const resume = (page, { device }) =>
  page.session.call("POST", `devices/${device}/pause`, { seconds: 0 }).then(page.refresh, page.trouble);

export const reset = (page, { device, user }) =>
  confirm(
    page,
    `Reset ${user}?`,
    `Their profile is forgotten on all their devices, and whoever uses ${device} next is enrolled as them. Their PIN and signature stay.`,
    null,
    "Reset",
    () => page.session.call("POST", `users/${user}/reset`, { device }),
    "danger",
  );

export const erase = (page, { device, user }) =>
  confirm(
    page,
    `Erase ${device}?`,
    "Its templates, events and password are gone for good. A user goes with their last device.",
    check("all", `Erase ${user} too, with all their devices`),
    "Erase",
    async ({ all }) => {
      await page.session.call("DELETE", all ? `users/${user}` : `devices/${device}`);
      location.hash = "#/";
    },
    "danger",
  );

export const exportUser = (page, { user }) =>
  confirm(
    page,
    `Export ${user}?`,
    "The file holds their devices, events and templates. Templates are biometric data, so keep it safe.",
    null,
    "Export",
    async () => {
      const file = new Blob([JSON.stringify(await page.session.call("GET", `users/${user}/export`), null, 1)], {
        type: "application/json",
      });
      const href = URL.createObjectURL(file);
      h("a", { href, download: `stillyou-${user}.json` }).click();
      setTimeout(() => URL.revokeObjectURL(href), 60_000);
    },
  );

async function showLink(page, device, to, title, text) {
  const { url, expires, qr } = await page.session.call("POST", `devices/${device}/links`, { page: to });
  const local = /^(localhost|127\.|\[::1\])/.test(new URL(url).hostname);
  dialog(title, [
    h("p.muted", `${text} It works once, until ${clock(expires)}.`),
    h("img.qr", { src: qr, alt: "The link as a QR code" }),
    local &&
      h(
        "p.notice",
        "This link works only on the daemon's own machine. For a phone, set http.host, http.url and a certificate.",
      ),
    copyable("Link", url),
  ]);
}

export const phoneLink = (page, { device }) =>
  showLink(page, device, "phone", `Connect ${device}`, "Scan this with the phone's camera.").catch(page.trouble);

export const setUpLink = (page, { device, user }) =>
  confirm(
    page,
    `Make a set-up link for ${user}?`,
    "Whoever opens it can set this user's PIN and signature. Give it only to them.",
    null,
    "Make the link",
    () =>
      showLink(
        page,
        device,
        "setup",
        `Set-up link for ${user}`,
        "They open it on the device on which they will answer.",
      ),
  );

export function addDevice(page) {
  const fields = [
    field("Name", h("input", { name: "name", required: true, placeholder: "laptop", ...NAME })),
    field("User", h("input", { name: "user", placeholder: "The same as the name", ...NAME })),
    field("Kind", select("kind", KINDS)),
    check("monitor", "Only monitor it: raise alarms, but enforce nothing"),
  ];
  confirm(
    page,
    "Add a device",
    "A user's first device enrols them. Later ones are judged from their first key.",
    fields,
    "Add",
    async ({ name, user, kind, monitor }) => {
      const added = await page.session.call("POST", "devices", {
        name,
        user: user || null,
        kind,
        monitor: Boolean(monitor),
      });
      if (kind === "phone") return phoneLink(page, added);
      dialog(`${name} is added`, [
        h(
          "p.muted",
          "It signs in to the broker, or over HTTP, with its name and this password. The password is shown this once.",
        ),
        copyable("Password", added.password),
      ]);
    },
  );
}
