// How a page that a link opens begins.

import { persist } from "./api.js";
import { fill } from "./dom.js";
import { outcome } from "./ui.js";
import { sentence } from "./words.js";

export const noConnection = (error) => outcome("paused", "No connection", `${sentence(error.message)} Trying again…`);

/** Do a page's first requests, through any outage. `card` says what it is waiting for. */
export function starting(card, work) {
  fill(card, outcome("paused", "Connecting…", ""));
  return persist(work, (error) => fill(card, noConnection(error)));
}

export const deadLink = () =>
  outcome(
    "paused",
    "This link does not work",
    "It works once, for an hour, and until a newer one is made. Ask for a new one.",
  );
