"""One engine on a clock that follows what simulated people type."""

import stillyou
from stillyou.demo.hand import Hand
from stillyou.demo.typist import Typist

OWNER, INTRUDER, THIRD = 0, 1, 2
DAY = 86_400


class Desk:
    def __init__(self, engine=None, **policy):
        self.engine = engine or stillyou.Engine(stillyou.Policy(**policy))
        self.now, self.events, self._sittings = 1.8e9, [], 0

    def type(self, style, keys, device="laptop", until=None, edit=lambda message: message):
        """Returns the types of the events that it caused."""
        self._sittings += 1
        typist, start, before = Typist(style, self._sittings), self.now + 2, len(self.events)
        typist.clock = 1000 * start
        for _ in range(keys // 10):
            message = typist.message(10)
            self.now = typist.clock / 1000
            self.feed("keys", edit(message), device)
            if until in self.types(before):
                break
        return self.types(before)

    def point(self, style, seconds, device="laptop", until=None, edit=lambda message: message):
        """Like `type`, with the mouse."""
        self._sittings += 1
        hand, end, before = Hand(style, self._sittings), self.now + seconds, len(self.events)
        hand.clock = 1000 * self.now
        while self.now < end and until not in self.types(before):
            message = hand.message(1)
            self.now = hand.clock / 1000
            self.feed("pointer", edit(message), device)
        return self.types(before)

    def feed(self, kind, payload, device="laptop"):
        return self._note(self.engine.feed(device, kind, payload, now=self.now))

    def wait(self, seconds):
        self.now += seconds
        return self._note(self.engine.tick(now=self.now))

    def verify(self, device="laptop", **options):
        return self._note(self.engine.reauthenticated(device, now=self.now, **options))

    def teach(self, device="laptop"):
        return self._note(self.engine.teach(device, now=self.now))

    def claim(self, device="laptop", mine=True, **options):
        return self._note(self.engine.claim(device, now=self.now, mine=mine, **options))

    def enrol(self, device="laptop"):
        assert self.type(OWNER, 1000, device) == ["enrolled"]
        self.wait(600)
        return self

    def alarm(self, device="laptop", style=INTRUDER):
        assert self.type(style, 300, device, until="reauth") == ["reauth"]
        return self.events[-1]

    def state(self, device="laptop"):
        return self.engine.state(device)

    def templates(self, user="laptop"):
        return [template for template in self.engine.templates(user) if template.complete]

    def types(self, since=0):
        return [event.type for event in self.events[since:]]

    def _note(self, events):
        self.events += events
        return [event.type for event in events]
