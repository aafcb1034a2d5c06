// The ways to answer a challenge. `pad` makes the element that hands one sample at a time to `submit`.

import { grip } from "./grip.js";
import { passkey } from "./passkey.js";
import { pin } from "./pin.js";
import { signature } from "./signature.js";

export const METHODS = {
  passkey: {
    name: "Passkey",
    pad: passkey,
    about: "Your fingerprint, face or security key. It can also end a lock",
    advice: "Your browser asks where to keep it. Choose what you will have at hand when you are asked.",
    ask: "Confirm with your fingerprint, face or security key.",
    hint: () => "",
  },
  pin: {
    name: "PIN",
    pad: pin,
    about: "The digits, and the way you enter them",
    advice:
      "Choose six digits or more, and enter them as you will when you are asked: typed or tapped, at your usual pace.",
    ask: "Enter your PIN the way you set it up, typed or tapped.",
    // Whether the digits were right is never told, so this goes by the entry alone.
    hint: (sample) =>
      sample.x
        ? "If you set your PIN up on the keyboard, type it instead of tapping it."
        : "Keep to your usual pace. If you set your PIN up on the pad, tap it instead of typing it.",
  },
  signature: {
    name: "Signature",
    pad: signature,
    about: "With a finger, pen or mouse",
    advice: "Sign at your usual speed, with what you will have at hand when you are asked.",
    ask: "Sign, the way you always do.",
    hint: () => "Sign at your usual speed.",
  },
  grip: {
    name: "Pen grip",
    pad: grip,
    about: "A photo, asked for after the signature",
    advice: "Put the pen down and take it up again between photos.",
    ask: "Now show how you hold a pen.",
    hint: () => "Hold the pen as you do when you write.",
  },
};
