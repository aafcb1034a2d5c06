"""Devices, operators, faults and restarts, interleaved at random. No lock is lost, and nobody is locked unfairly.

The search is seeded. Set EXAMPLES for a longer one.
"""

import os
import shutil
import sys
import tempfile
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path
from unittest.mock import patch

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from rigs.simulation import Simulation
from stillyou.decision.device import Device
from stillyou.demo.typist import Typist
from stillyou.messages.wire import BadMessage, as_bytes
from stillyou.service import clock, views

NAMES = ("laptop", "desktop")  # of one user
ANSWER_WITHIN = 10.0
AT_ONCE = 0.25

devices = st.sampled_from(NAMES)
pauses = st.sampled_from([0.01, 0.07, 0.3, 2.0])


@cache
def enrolled():
    folder = tempfile.TemporaryDirectory()
    with Simulation(Path(folder.name)) as world:
        world.operator.add(NAMES, "ada", "agent")
        world.start()
        world.send(NAMES[0], "keys", Typist(0).message(1000), then=2)
        world.send(NAMES[1], "keys", Typist(0, 1).message(100), then=2)
        world.stop()
    return folder


@cache
def intrusion(sitting, keys):
    return as_bytes(Typist(1, sitting).message(keys))


class Promises(RuleBasedStateMachine):
    """What the engine decides is noted as it happens, and compared with what devices hear and the store holds."""

    def __init__(self):
        super().__init__()
        self.exit = ExitStack()
        folder = Path(self.exit.enter_context(tempfile.TemporaryDirectory()))
        shutil.copytree(Path(enrolled().name, "state"), folder / "state")
        self.world = self.exit.enter_context(Simulation(folder, answer_within=f"{ANSWER_WITHIN:.0f}s"))
        self.exit.enter_context(patch.object(Device, "emit", self.spy(Device.emit)))
        self.locks = {}  # by device, the last lock that was decided and that no authority has ended since
        self.raised = dict.fromkeys(NAMES, 0.0)  # when its last challenge was decided
        self.challenges = {}  # and its id
        self.vouched = dict.fromkeys(NAMES, 0.0)  # when an authority last ended its alarms
        self.answered = set()  # challenges whose answers reached this daemon in time
        self.unfair = []
        self.sittings = 0
        self.start()

    def spy(self, emit):
        def spying(device, kind, now, reason, *more, **extras):
            emit(device, kind, now, reason, *more, **extras)
            name = device.name
            if kind == "reauth":
                self.raised[name], self.challenges[name] = now, device.record.challenge.id
            elif kind == "cleared" and extras.get("by") == "agent":
                self.locks.pop(name, None)
            elif kind == "lock":
                if self.raised[name] > self.vouched[name]:
                    self.locks[name] = device.journal.events[-1], clock.now()
                if reason == "no_answer":
                    self.check_fairness(name, now)

        return spying

    def check_fairness(self, name, now):
        if (name, self.raised[name]) in self.answered:
            self.unfair.append(f"{name} had answered in time")
        if self.raised[name] < self.vouched[name] < self.raised[name] + ANSWER_WITHIN:
            self.unfair.append(f"an operator had vouched for {name} in time")
        if now - max(self.raised[name], self.back_at) < ANSWER_WITHIN - AT_ONCE:
            self.unfair.append(f"{name} had no time to answer")

    def start(self):
        store, self.world.store = self.world.store, self.world.store.replace("away", "busy")  # or it would not start
        self.started_at = self.back_at = self.flowing_since = clock.now()
        self.taken = 0
        self.answered.clear()
        self.world.start()
        self.world.store = store

    def send(self, name, kind, payload, then):
        self.taken += self.world.broker.send(name, kind, payload)
        self.world.wait(then)

    @initialize(store=st.sampled_from(["working", "busy"]), keys=st.sampled_from([400, 100]), then=pauses)
    def an_alarm_is_on_its_way(self, store, keys, then):
        self.world.store = store
        self.an_intruder_types(NAMES[0], keys, then)

    # Devices

    @rule(name=devices, keys=st.sampled_from([400, 100, 50]), then=pauses)
    def an_intruder_types(self, name, keys, then):
        self.sittings += 1
        self.send(name, "keys", intrusion(self.sittings, keys), then)

    @rule(name=devices, then=pauses)
    def the_owner_answers(self, name, then):
        broker = self.world.broker
        if challenge := broker.states.get(name, {}).get("challenge"):
            is_open = self.challenges.get(name) == challenge["id"] and clock.now() < self.raised[name] + ANSWER_WITHIN
            if broker.up and is_open:
                self.answered.add((name, self.raised[name]))
            self.send(name, "answer", {"method": "system", "challenge": challenge["id"]}, then)

    @rule(seconds=st.sampled_from([0.3, 4.0, ANSWER_WITHIN - 0.5, ANSWER_WITHIN + 1]))
    def time_passes(self, seconds):
        self.world.wait(seconds)

    # Operators, in processes of their own

    @precondition(lambda self: self.world.store != "away")
    @rule(command=st.sampled_from(["subject", "clear", "pause", "reset"]), name=devices, then=pauses)
    def an_operator_runs(self, command, name, then):
        operator = self.world.operator
        if command == "subject":
            operator.set_subject("ada", f"ada-{clock.now()}")
        elif command == "pause":
            with suppress(BadMessage):
                operator.pause(name, 1)
        else:
            operator.clear(name, learn=False) if command == "clear" else operator.reset("ada")
            for each in [name] if command == "clear" else NAMES:
                self.vouched[each] = clock.now()
                self.locks.pop(each, None)
        self.world.wait(then)

    # Faults

    @rule(store=st.sampled_from(["working", "busy", "away"]))
    def the_store_is(self, store):
        if store == "away":  # an operator's word cannot count until the daemon has had a chance to read it
            self.world.wait(max(0.0, max(self.vouched.values()) + 2 - clock.now()))
        self.world.store = store

    @rule(statements=st.integers(0, 12))
    def one_statement_fails(self, statements):
        self.world.fails_in = statements

    @rule(lag=st.sampled_from([0.0, 0.04, 0.5]))
    def the_store_takes(self, lag):
        self.world.loop.lag = lag

    @rule(how=st.sampled_from(["up", "down", "frozen"]), then=pauses)
    def the_broker_is(self, how, then):
        broker, was_stuck = self.world.broker, not self.is_flowing
        if how == "down":
            self.taken -= len(broker.waiting)
            self.answered.clear()
        if how != "down" and not broker.up:
            self.back_at = clock.now()
        broker.set_up(how != "down")
        broker.flowing.clear() if how == "frozen" else broker.thaw()
        if was_stuck:
            self.flowing_since = clock.now()
        self.world.wait(then)

    @rule(cleanly=st.booleans(), away=st.sampled_from([0.1, 2 * ANSWER_WITHIN]))
    def the_daemon_restarts(self, cleanly, away):
        self.world.stop() if cleanly else self.world.kill()
        if not cleanly:  # a lock that is killed in the instant before it is told is like input that never arrived
            self.locks = {name: (lock, at) for name, (lock, at) in self.locks.items() if clock.now() - at > AT_ONCE}
        self.world.wait(away)
        self.world.fails_in = None
        self.start()

    @property
    def is_flowing(self):
        return self.world.broker.up and self.world.broker.flowing.is_set()

    # The promises

    @invariant()
    def a_lock_is_told_at_once(self):
        for name, (lock, decided) in self.locks.items():
            if self.is_flowing and clock.now() - max(decided, self.flowing_since) > AT_ONCE and self.is_prompt(decided):
                self.assert_told(name, lock)

    def is_prompt(self, decided):
        """After a restart, a lock that was saved and not yet told has to be read from the store."""
        return decided > self.started_at

    def assert_told(self, name, lock):
        assert lock.id in [event["id"] for event in self.world.broker.events[name]], "the event of a lock is lost"
        assert self.world.state(name) == "locked", "the event of a lock was told, and not its state"

    @invariant()
    def nobody_is_locked_because_stillyou_was_slow_or_down(self):
        assert not self.unfair

    @invariant()
    def no_id_is_used_twice(self):
        meanings = {}
        for event in (event for events in self.world.broker.events.values() for event in events):
            meaning = event["device"], event["type"], event["time"]
            assert meanings.setdefault(event["id"], meaning) == meaning

    def teardown(self):
        with self.exit:
            if not sys.exception():
                self.all_agree_once_the_faults_end()

    def all_agree_once_the_faults_end(self):
        world = self.world
        world.store, world.fails_in, world.loop.lag = "working", None, 0.0
        self.the_broker_is("up", 2 * ANSWER_WITHIN + 2)
        self.nobody_is_locked_because_stillyou_was_slow_or_down()
        self.no_id_is_used_twice()
        assert world.metric("stillyou_messages_total") == self.taken, "input is neither judged nor counted"
        for name in NAMES:
            stored, heard = views.show_device(world.operator.database, name, events=None), world.broker.events[name]
            if name in self.locks:
                self.assert_told(name, self.locks[name][0])
            elif self.vouched[name] > self.raised[name]:
                assert stored.state != "locked", "a lock outlasted the operator's word"
            assert stored.state == world.state(name) != "challenged"
            assert {event["id"] for event in heard} == {it.event.id for it in stored.events if it.event.seq > 1}
            moves = [event["type"] for event in heard if event["type"] in ("reauth", "lock", "cleared")]
            assert (moves[-1:] == ["lock"]) == (stored.state == "locked"), "the last event belies the state"


TestPromises = Promises.TestCase
TestPromises.settings = settings(
    max_examples=int(os.environ.get("EXAMPLES", 100)), stateful_step_count=25, suppress_health_check=list(HealthCheck)
)
