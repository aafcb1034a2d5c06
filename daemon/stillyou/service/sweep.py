"""An hourly walk over everyone, for what concerns devices that send nothing, and for what has been kept long enough."""

import asyncio
import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import NoReturn

from stillyou.decision.device import Device
from stillyou.messages.duration import in_words
from stillyou.service.config import Config
from stillyou.service.errors import NotFound, Problem
from stillyou.service.operator import Operator
from stillyou.service.store import codes, history, people, trail
from stillyou.service.store.people import Member

log = logging.getLogger(__name__)

EVERY, RETRY, REST = 3600.0, 30.0, 0.05  # seconds


def align_with_policy(operator: Operator, members: Sequence[Member]) -> None:
    """Save anew the devices whose state was written under another policy, so that they and the console show it."""
    for user, devices in members:
        policy = operator.config.policy.of(user.group)
        for device in devices:
            if device.state.enforce != policy.enforces(device.record):
                with suppress(NotFound):
                    operator.change_device(device.record.name, lambda _: None)


def report_missing(operator: Operator, members: Sequence[Member]) -> None:
    """Tell once of each agent that has stayed away. People come and go at a shared workstation, so not of those."""
    now, limit = operator.now(), operator.config.policy.missing_after

    def report(device: Device) -> None:
        if now - (device.record.last_seen or 0.0) > limit:
            device.record.missed_at = now
            device.emit("silent", now, "never_returned", f"the agent has not been heard from for {in_words(limit)}")

    for device in (device for member in members for device in member.devices):
        record = device.record
        if record.sees_logins and not record.workstation and record.missed_at < device.last_heard < now - limit:
            with suppress(NotFound):
                operator.change_device(record.name, report)


def steps(operator: Operator, *, missing: bool) -> Iterator[bool]:
    """One walk, in pieces that are short enough to hold up no other write."""
    database, config, now = operator.database, operator.config, operator.now()
    groups: set[str | None] = set()
    for members in people.pages(database):
        align_with_policy(operator, members)
        if missing:
            report_missing(operator, members)
        names = [device.record.name for member in members for device in member.devices]
        history.forget_counts(database, names, now - config.keep_events)
        groups.update(member.user.group for member in members)
        yield True
    while trail.forget_before(database, now - config.keep_audit):
        yield True
    codes.forget_old(database, now)
    if empty := sorted(config.policy.by_group.keys() - groups):
        log.warning("policy.groups names groups that nobody is in: %s", ", ".join(empty))


class Sweep:
    """Of several workers, only the one that is `leading` walks."""

    def __init__(self, operator: Operator, config: Callable[[], Config], leading: Callable[[], bool]) -> None:
        self._operator, self._config, self._leading = operator, config, leading
        self.due = asyncio.Event()

    async def run(self) -> NoReturn:
        """Nobody is reported missing at the start: it may be the daemon that was away."""
        missing = False
        while True:
            done = self._leading() and await self._walk(missing)
            with suppress(TimeoutError):
                await asyncio.wait_for(self.due.wait(), EVERY if done else RETRY)
            missing = missing or done
            self.due.clear()

    async def _walk(self, missing: bool) -> bool:
        self._operator.config = self._config()
        walk = steps(self._operator, missing=missing)
        with suppress(Problem):  # whoever saves devices reports a failing store
            while await asyncio.to_thread(next, walk, False):  # noqa: ASYNC110
                await asyncio.sleep(REST)
            return True
        return False
