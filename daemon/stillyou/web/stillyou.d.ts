// Types of the stillyou browser client. Times are ISO 8601, on the daemon's clock.

export type Method = "passkey" | "pin" | "signature" | "grip";

export interface Challenge {
  id: string;
  /** Empty when only the site's own second factor, or an operator, can end the alarm. */
  methods: (Method | "system")[];
  /** Null for a lock. */
  expires: string | null;
  /** That of the event which raised it, such as "no_answer" for a lock. */
  reason: string | null;
  /** For a PIN or signature. */
  tries_left: number | null;
  /** Where passkeys are asked for and the user has one: its options, which work only on the daemon's own pages. */
  passkey?: object;
}

export interface State {
  state: "enrolling" | "trusted" | "challenged" | "locked" | "paused";
  /** From 0 to 1. */
  trust: number;
  /** Of enrolment, from 0 to 1. */
  progress: number;
  last_evidence: string | null;
  verified_at: string | null;
  models: string[];
  challenge: Challenge | null;
  /** False in monitor mode. */
  enforce: boolean;
  /** That of the last event. */
  seq: number;
  /** Why input is not being scored. */
  unscorable: string | null;
  paused_until: string | null;
  /** The time of the latest alarm whose input the owner can still claim. */
  rejected_at: string | null;
  teaching: boolean;
}

export interface DeviceEvent {
  v: number;
  id: string;
  seq: number;
  time: string;
  type: "enrolled" | "reauth" | "lock" | "cleared" | "paused" | "silent" | "learned";
  device: string;
  user: string;
  reason: string;
  detail: string;
  trust: number;
  enforce: boolean;
  challenge: Challenge | null;
  method: string | null;
  by: string | null;
  /** On "learned", the id of the new template. */
  template?: string;
  /** A desktop guard told of it afterwards. Never so for a browser. */
  reported?: boolean;
}

/** A refusal has `reason` and `status`. An outage has neither. */
export interface GuardError extends Error {
  reason?: string;
  status?: number;
}

export interface Login {
  name: string;
  token: string;
}

export interface Options {
  /** Gets a token from the site's server. It is called again when the token has run out. */
  token: () => Login | Promise<Login>;
  /** Cover the page with the challenge while an alarm is open. */
  dialog?: boolean;
  /** What the dialog's "Confirm another way" leads to. `signal` aborts when the alarm has ended. */
  secondFactor?: string | ((alarm: { signal: AbortSignal }) => unknown);
  /** Have passkeys offered. The dialog does; a frame of your own needs `allow="publickey-credentials-get"`. */
  passkeys?: boolean;
  keys?: boolean;
  motion?: boolean;
  /** Also capture the mouse and swipes. It is off unless you turn it on, as it is further personal data. */
  pointer?: boolean;
  /** The daemon, if this module is served from elsewhere. */
  url?: string;
  /** At the start, on each change, and after an outage. */
  onstate?: (state: State) => void;
  onevent?: (event: DeviceEvent) => void;
  /** The daemon has taken a message of this kind of input. */
  onsent?: (kind: string) => void;
  onerror?: (error: GuardError) => void;
}

export interface Guard {
  readonly state: State | null;
  /** A link to the challenge page, for a frame or a window. */
  challengeUrl(): Promise<string>;
  /** Answers with a pad of your own. It rejects with a `GuardError` if the answer is refused. */
  answer(method: Method, sample: object): Promise<unknown>;
  /** The owner's reply to "Was that you?", within 30 seconds of a passed answer or second factor. */
  claim(mine: boolean): Promise<unknown>;
  /** Asks for the motion sensors, as iOS requires. Call it from a click. */
  allowMotion(): Promise<boolean>;
  flush(): Promise<void>;
  stop(): void;
}

/** Start guarding this page. */
export function watch(options: Options): Guard;
