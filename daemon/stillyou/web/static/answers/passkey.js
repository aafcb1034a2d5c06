// The button that makes a passkey, or answers with one.

import { h } from "../lib/dom.js";
import { button } from "../lib/ui.js";

/** Browsers refuse passkeys at an IP address. */
export const passkeysWork =
  Boolean(globalThis.PublicKeyCredential?.parseRequestOptionsFromJSON) && !/^[\d.]+$|:/.test(location.hostname);

/** A passkey belongs to one host name, which need not be the one that this page was opened at. */
export const fitsHere = (options) => (options?.rpId ?? options?.rp.id) === location.hostname;

/** `options` are the daemon's, for `navigator.credentials`. Those for a new passkey name its user. */
export function passkey(submit, options) {
  const problem = h("p.problem.centred", { role: "alert" });
  const ask = (signal) =>
    options.user
      ? navigator.credentials.create({ signal, publicKey: PublicKeyCredential.parseCreationOptionsFromJSON(options) })
      : navigator.credentials.get({ signal, publicKey: PublicKeyCredential.parseRequestOptionsFromJSON(options) });

  async function start() {
    const prompt = new AbortController(); // the browser's own prompt must not outlast its challenge
    const gone = setInterval(() => go.isConnected || prompt.abort(), 300);
    [go.disabled, problem.textContent] = [true, ""];
    try {
      submit({ credential: (await ask(prompt.signal)).toJSON() });
    } catch {
      problem.textContent = "The browser gave no passkey. It was cancelled, or this device does not have one to give.";
    }
    clearInterval(gone);
    go.disabled = false;
  }

  const go = button(options.user ? "Make a passkey" : "Use my passkey", start, "primary");
  return h("div.stack", go, problem);
}
