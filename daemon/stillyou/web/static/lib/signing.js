// Signing in to a page, and out of it.

import { isSignedOut } from "../../client/connection.js";
import { Session, linkToken } from "./api.js";
import { starting } from "./link.js";
import { finishLogin } from "./login.js";

/** This tab's session, from a link, from a login that `route` takes, or from before. Without one, maybe a complaint. */
export async function signIn(card, store, route) {
  const spent = linkToken() && "That link has been used, or has run out.";
  const { reply, complaint } = await starting(card, () => finishLogin(route));
  if (reply) sessionStorage.setItem(store, reply.token);
  const session = await starting(card, () => Session.open(store));
  return { session, complaint: complaint ?? spent };
}

/** It throws unless the daemon has ended the session. A token that is not to be revoked is only forgotten. */
export async function signOut(session, { revoke = true } = {}) {
  if (revoke) await session.call("DELETE", "session").catch((error) => isSignedOut(error) || Promise.reject(error));
  sessionStorage.clear();
  location.reload();
}
