// Captured input on its way to the daemon. It is held in memory only, and sent in order.

const KEPT_FOR = 300_000; // ms, while the daemon is out of reach; older input says little about who is here now
const REFUSED_FOR_GOOD = [400, 403, 413];

/** `sources` maps each kind of input to a function that gives what is ready to send, or all that it has. */
export function outbox(connection, sources, { signal, onsent, onerror }) {
  const waiting = [];
  let sending;

  function collect(all) {
    for (const [kind, take] of sources) {
      const payload = take(all);
      if (payload) waiting.push({ kind, payload, time: Date.now() });
    }
    while (waiting.length && Date.now() - waiting[0].time > KEPT_FOR) waiting.shift();
  }
  const send = ({ kind, payload }) => connection.post(`in/${kind}`, payload);

  // A message whose fate is in doubt goes again: the daemon drops a repeat.
  async function drain() {
    while (waiting.length && !signal.aborted) {
      const message = waiting[0];
      try {
        await send(message);
        onsent(message.kind);
      } catch (error) {
        onerror(error);
        if (!REFUSED_FOR_GOOD.includes(error.status)) return;
      }
      if (waiting[0] === message) waiting.shift();
    }
  }

  return {
    flush(all) {
      collect(all);
      return (sending ??= drain().finally(() => (sending = null)));
    },
    /** For a page that is going away, and cannot wait for one reply before the next request. */
    sendAllAtOnce() {
      collect(true);
      for (const message of waiting.splice(0)) send(message).catch(() => {});
    },
  };
}
