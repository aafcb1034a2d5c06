// One device's requests to the daemon, with a token that is renewed as needed.

export const PATIENCE = 8000; // ms, after which a daemon that has not replied counts as out of reach
const KEEPALIVE_BYTES = 16_000;

/** Wait before another try, longer after each failure. */
export const backOff = (failures) => new Promise((wake) => setTimeout(wake, Math.min(4000, 250 * 2 ** failures)));

/** Whether a request broke off. Leaving a page does that too, so one such failure does not show an outage. */
export const wasCutOff = (error) => error.cause instanceof TypeError;

export const isSignedOut = (error) => Boolean(error?.reason?.startsWith("unauthorized"));

/** A response, and its JSON as `reply`. A refusal throws an error with `reason` and `status`; an outage has neither. */
export async function request(url, token, { patience = PATIENCE, signal, ...options } = {}) {
  const late = AbortSignal.timeout(patience);
  let response, reply;
  try {
    const headers = token && { Authorization: `Bearer ${token}` };
    response = await fetch(url, { ...options, headers, signal: signal ? AbortSignal.any([signal, late]) : late });
    reply = await response.json();
  } catch (cause) {
    throw new Error(late.aborted ? "the daemon does not answer" : "the daemon cannot be reached", { cause });
  }
  if (response.ok) return { reply, response };
  throw Object.assign(new Error(reply.detail ?? response.statusText), {
    reason: reply.reason,
    status: response.status,
  });
}

export function connect(url, token) {
  let device, login, loggingIn;

  async function logIn() {
    const late = (_, fail) => setTimeout(fail, PATIENCE, new Error("token() does not answer"));
    loggingIn ??= Promise.race([Promise.resolve().then(token), new Promise(late)]).finally(() => (loggingIn = null));
    const given = await loggingIn;
    if (!given?.token || !given.name) throw new Error("token() must give { name, token }");
    // What one user typed must not be sent as the next one's.
    if ((device ??= given.name) !== given.name) throw new Error("token() now names another device; call watch() anew");
    return (login = given);
  }

  async function call(path, options, mayRenew = true) {
    const used = login ?? (await logIn());
    try {
      return (await request(new URL(`/v1/devices/${device}/${path}`, url), used.token, options)).reply;
    } catch (error) {
      if (!isSignedOut(error)) throw error;
      if (login === used) login = null;
      if (!mayRenew) throw error;
      return call(path, options, false);
    }
  }

  function post(path, payload, patience) {
    const body = JSON.stringify(payload);
    return call(path, { method: "POST", body, keepalive: body.length < KEEPALIVE_BYTES, patience });
  }

  return { call, post, device: async () => device ?? (await logIn()).name };
}
