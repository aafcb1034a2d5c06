// Where the identity provider sends a browser back to.

import { fill } from "./lib/dom.js";
import { receiveLogin } from "./lib/login.js";
import { outcome, sheet } from "./lib/ui.js";

const from = receiveLogin(new URLSearchParams(location.search));
history.replaceState(null, "", location.pathname);
if (from) location.replace(from);
else fill(sheet(), outcome("paused", "This login did not begin here", "Go to the page that you want, and sign in there."));
