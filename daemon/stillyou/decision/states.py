"""Every way in which a device's state can change. Behaviour lowers trust, but only authority unlocks."""

from typing import Literal, get_args

from stillyou.messages.events import EventType, State

Trigger = Literal["enrol", "suspect", "condemn", "answer", "verify", "dismiss", "teach", "pause", "resume", "reset"]

# (in, on) -> (to, event). A destination of None is the state before the pause.
TRANSITIONS: dict[tuple[State, Trigger], tuple[State | None, EventType | None]] = {
    ("enrolling", "enrol"): ("trusted", "enrolled"),
    ("trusted", "suspect"): ("challenged", "reauth"),
    ("challenged", "condemn"): ("locked", "lock"),
    # a PIN or a signature
    ("challenged", "answer"): ("trusted", "cleared"),
    # a passkey, the system's own login, or the operator
    ("challenged", "verify"): ("trusted", "cleared"),
    ("locked", "verify"): ("trusted", "cleared"),
    ("enrolling", "verify"): ("enrolling", None),
    ("trusted", "verify"): ("trusted", None),
    ("paused", "verify"): ("paused", None),
    # where nothing is enforced, an alarm ends by itself
    ("challenged", "dismiss"): ("trusted", "cleared"),
    ("locked", "dismiss"): ("trusted", "cleared"),
    ("enrolling", "teach"): ("enrolling", None),
    ("trusted", "teach"): ("trusted", None),
    ("enrolling", "pause"): ("paused", "paused"),
    ("trusted", "pause"): ("paused", "paused"),
    ("paused", "pause"): ("paused", "paused"),
    ("paused", "resume"): (None, "cleared"),
    **{(state, "reset"): ("enrolling", "cleared") for state in get_args(State)},
}
