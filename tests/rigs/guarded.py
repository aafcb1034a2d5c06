"""What the tests of the guard do to a desktop and its device."""

import itertools

from stillyou.demo.typist import Typist

OWNER, STRANGER = 0, 2
INJECTED = {"embeddings": {}, "weight": 0, "flags": ["machine"]}  # an alarm under any model

_sittings = itertools.count(1)


def alarm(laptop, event):
    """Over a second connection of the same device."""
    count = 1 if event == "reauth" else 20
    laptop.send("rhythm", {"hops": [INJECTED | {"keys": 200 + len(laptop.events)}] * count})
    return laptop.wait(event)


def type_as(person, desktop, keys):
    typist = Typist(person, sitting := next(_sittings))
    typist.clock = 1e6 * sitting
    desktop.keyboard.type(zip(*typist.message(keys).values(), strict=True))
