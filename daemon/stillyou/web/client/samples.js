// What every kind of capture needs to turn events into a message.

let origin = performance.timeOrigin;

/** An event's Unix time in ms, so that tabs and reloads share one clock. A page's own stops while the machine sleeps. */
export function timeOf(event) {
  if (Math.abs(Date.now() - origin - performance.now()) > 2000) origin = Date.now() - performance.now();
  return Math.round(10 * (origin + event.timeStamp)) / 10;
}

export const columns = (rows, names) =>
  Object.fromEntries(names.map((name) => [name, rows.map((row) => row[name] ?? null)]));
