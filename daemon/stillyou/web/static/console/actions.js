// What an operator can do, each behind a dialog that says what will happen.

import { h } from "../lib/dom.js";
import { copyable, download } from "../lib/ui.js";
import { clock, listed } from "../lib/words.js";
import { dialog } from "./dialog.js";

const NAME = {
  pattern: "[a-z0-9_\\-]{1,64}",
  title: "1 to 64 of a-z, 0-9, _ and -",
  autocapitalize: "off",
  autocomplete: "off",
  spellcheck: "false",
};
const KINDS = {
  guard: "A desktop, with the guard",
  agent: "A program of your own that reports logins",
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
  dialog(title, [h("p.muted", text), fields], {
    action,
    look,
    act: (form) => act(form).then(() => void page.refresh()),
  });
}

const radio = (value, label, checked) =>
  h("label.row", h("input", { type: "radio", name: "mine", value, checked }), label);

export const clear = (page, { device, user, challenge, rejected_at: rejected }) =>
  confirm(
    page,
    `Is ${user} at ${device}?`,
    "Go on only if you know that the owner is at this device now. This ends any challenge, lock or pause.",
    challenge &&
      rejected &&
      h(
        "fieldset.stack",
        h("legend", `Was that ${user}, at ${clock(rejected)}?`),
        radio("no", "No, or not sure. Learn nothing", true),
        radio("yes", "Yes. Learn from the input that was rejected"),
      ),
    "Yes, it is the owner",
    ({ mine }) => page.session.call("POST", `devices/${device}/clear`, { learn: mine === "yes" }),
  );

export const claim = (page, { device, user, seq, time }) =>
  confirm(
    page,
    `Was that ${user}, at ${clock(time)}?`,
    "Go on only if you know that the input which raised this alarm was theirs. It joins their profile when more like it follows.",
    null,
    "Yes, learn it",
    () => page.session.call("POST", `devices/${device}/claim`, { alarm: seq, mine: true }),
  );

export const teach = (page, { device, user }) =>
  confirm(
    page,
    `Teach ${device}?`,
    `Whatever input starts within a minute is learned as ${user}'s, up to its first pause. Go on only if they are at the device now.`,
    null,
    "Teach",
    () => page.session.call("POST", `devices/${device}/teach`),
  );

export const undoLearning = (page, { device, template }) =>
  page.attempt("That was not undone", () =>
    page.session.call("DELETE", `devices/${device}/templates/${template}`).then(page.refresh),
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
  page.attempt("The pause was not ended", () =>
    page.session.call("POST", `devices/${device}/pause`, { seconds: 0 }).then(page.refresh),
  );

export async function reset(page, { device, user, siblings }) {
  const warning = h("p.notice", { role: "alert" });
  confirm(
    page,
    `Reset ${user}?`,
    `Their profile is forgotten, and every challenge, lock and pause ends, on all their devices. Whoever uses ${device} next is enrolled as them. Their ways to answer stay.`,
    warning,
    "Reset",
    () => page.session.call("POST", `users/${user}/reset`, { device }),
    "danger",
  );
  const found = await page.session.call("GET", `devices?search=${user}&limit=500`).catch(() => ({ devices: [] }));
  const alarmed = found.devices.filter((other) => other.challenge && siblings.includes(other.device));
  const names = listed(alarmed.map((its) => `${its.device} (${its.state})`));
  if (names) warning.textContent = `This also lets in whoever is at ${names}.`;
}

export const erase = (page, { device, user, siblings }) =>
  confirm(
    page,
    `Erase ${device}?`,
    siblings.length
      ? `Its events and password are gone for good. Its templates are ${user}'s: those that no other device has the like of pass to ${siblings.length > 1 ? "the oldest of their other devices" : siblings[0]}.`
      : `Its events and password are gone for good. ${user} stays, with their profile, for their next device, unless they were only named after this one.`,
    check("all", `Erase ${user} too, with all their devices and templates`),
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
    async () => download(`stillyou-${user}.json`, await page.session.call("GET", `users/${user}/export`)),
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
  page.attempt("No link was made", () =>
    showLink(page, device, "phone", `Connect ${device}`, "Scan this with the phone's camera."),
  );

export const setUpLink = (page, { device, user }) =>
  confirm(
    page,
    `Make a set-up link for ${user}?`,
    "Whoever opens it can set this user's passkey, PIN and signature, so give it only to them. It ends their earlier set-up links.",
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
