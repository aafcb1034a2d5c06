// oidc-provider on loopback, with a login form that asks only for a name. Its one argument is the settings, as JSON.

import { generateKeyPairSync } from "node:crypto";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import Provider from "oidc-provider";

const { port, clients, accounts } = JSON.parse(process.argv[2]);
const key = generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey.export({ format: "jwk" });

const provider = new Provider(`http://127.0.0.1:${port}`, {
  clients,
  jwks: { keys: [key] },
  cookies: { keys: ["only for tests"] },
  claims: { openid: ["sub", "amr"], email: ["email", "email_verified"], profile: ["groups"] },
  features: { devInteractions: { enabled: false } },
  findAccount: (_, sub) => ({ accountId: sub, claims: () => ({ sub, ...accounts[sub] }) }),
  async loadExistingGrant({ oidc }) {
    const grant = new provider.Grant({ clientId: oidc.client.clientId, accountId: oidc.session.accountId });
    grant.addOIDCScope("openid email profile");
    await grant.save();
    return grant;
  },
});

async function logIn(request, response) {
  if (request.method === "GET") {
    response.setHeader("Content-Type", "text/html");
    return response.end('<form method="post"><label>Name <input name="name"></label><button>Log in</button></form>');
  }
  const accountId = new URLSearchParams(await text(request)).get("name");
  await provider.interactionFinished(request, response, { login: { accountId, amr: accounts[accountId].amr } });
}

const serve = provider.callback();
createServer((...both) => (both[0].url.startsWith("/interaction/") ? logIn : serve)(...both)).listen(port, "127.0.0.1");
