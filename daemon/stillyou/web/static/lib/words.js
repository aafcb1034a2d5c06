// Numbers, times and the daemon's messages, as people read them.

import { now } from "./api.js";

const UNITS = { d: 86400, h: 3600, min: 60 };

export const percent = (share) => `${Math.round(100 * share)}%`;
export const sentence = (text) => text[0].toUpperCase() + text.slice(1) + (text.endsWith(".") ? "" : ".");
export const plural = (count, one, many) => `${count} ${count === 1 ? one : many}`;
export const listed = (names) => new Intl.ListFormat("en-GB").format(names);

/** The time of day, with the date unless it is today's. `timeStyle` "medium" adds the seconds. */
export function clock(time, timeStyle = "short") {
  const today = new Date(time).toDateString() === new Date(now()).toDateString();
  return new Date(time).toLocaleString([], { timeStyle, dateStyle: today ? undefined : "medium" });
}

export function ago(time) {
  if (!time) return "never";
  const seconds = (now() - new Date(time)) / 1000;
  const [unit, length] = Object.entries(UNITS).find(([, length]) => seconds >= length) ?? [];
  return unit ? `${Math.floor(seconds / length)} ${unit} ago` : "just now";
}
