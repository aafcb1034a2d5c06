// A phone's motion, for `in/motion`.

import { mayBeEnteringSecret } from "./privacy.js";
import { columns, timeOf } from "./samples.js";

function scaled(t, factor, ...axes) {
  const [x, y, z] = axes.map((value) => Math.round(1e4 * factor * value) / 1e4);
  return { t, x, y, z };
}

export function captureMotion(on, guard) {
  const accel = [];
  const gyro = [];
  on("devicemotion", (event) => {
    const { accelerationIncludingGravity: force, rotationRate: turn } = event;
    if (!event.isTrusted || force?.x == null) return;
    if (guard.state?.challenge || mayBeEnteringSecret()) return; // taps shake a phone, so motion can betray a secret too
    accel.push(scaled(timeOf(event), 1, force.x, force.y, force.z));
    if (turn?.alpha != null) gyro.push(scaled(timeOf(event), Math.PI / 180, turn.alpha, turn.beta, turn.gamma));
  });
  const take = (rows) => columns(rows.splice(0), ["t", "x", "y", "z"]);
  return () => accel.length && { accel: take(accel), gyro: take(gyro) };
}
