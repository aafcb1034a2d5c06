// The page's session with the daemon. Its token lives in this tab alone.

export const isSignedOut = (error) => Boolean(error?.reason?.startsWith("unauthorized"));

export class Session {
  constructor(issued) {
    Object.assign(this, issued);
  }

  /** Open the link that the page was called with, or else go on with this tab's session. Null if neither is good. */
  static async open(store, token = location.hash.match(/^#(sy_.*)/)?.[1]) {
    if (location.hash.startsWith("#sy_")) history.replaceState(null, "", location.pathname);
    for (const candidate of [token, sessionStorage.getItem(store)].filter(Boolean)) {
      try {
        const issued = await new Session({ token: candidate }).call("POST", "session");
        sessionStorage.setItem(store, issued.token);
        return new Session(issued);
      } catch (error) {
        if (!isSignedOut(error)) throw error;
      }
    }
    return null;
  }

  async call(method, path, body) {
    const request = { method, headers: { Authorization: `Bearer ${this.token}` }, body: JSON.stringify(body) };
    const response = await fetch(`/v1/${path}`, request).catch(() => {
      throw new Error("the daemon cannot be reached");
    });
    const reply = await response.json().catch(() => ({ detail: "the daemon gave no answer" }));
    if (response.ok) return reply;
    throw Object.assign(new Error(reply.detail), { reason: reply.reason, status: response.status });
  }
}

// A link pasted over a page that is already open changes only the fragment.
addEventListener("hashchange", () => location.hash.startsWith("#sy_") && location.reload());
