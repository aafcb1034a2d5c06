"""The agent: its parts wired together, for the length of one graphical session."""

import asyncio
import html
import logging
import os
import signal
import time
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import AsyncExitStack, suppress
from datetime import UTC, datetime
from typing import Any, NoReturn

import msgspec

from stillyou.agent import api, control, desktop
from stillyou.agent.capture import Capture
from stillyou.agent.errors import Fault
from stillyou.agent.guard import Guard
from stillyou.agent.logind import Logind
from stillyou.agent.screen import Screen
from stillyou.agent.settings import Settings, runtime_folder
from stillyou.client import Client
from stillyou.messages.events import Challenge, DeviceState, Refusal
from stillyou.messages.keys import Rhythm, RhythmHop

log = logging.getLogger(__name__)

TICK = 1.0
ASK_LOGIND_EVERY = 5.0  # it gives no signal when a session starts closing
REPEAT_FAULT_EVERY = 30.0
UNSENT_HOPS = 64  # kept while the broker is away
UNLOCK_WITHIN = 120.0  # for the unlock that proves who is asking
JUST_UNLOCKED = 25.0  # the daemon takes a claim for a little longer than this
DESKTOP_START = 30.0  # until a session is this old, its locker may not be listening yet
AWAY_SECONDS = 60.0  # without the broker, before the owner is told

_SEE_WHY = "Run `stillyou doctor` to see why."
_TROUBLES = {"capture": "stillyou cannot see your typing", "broker": "stillyou cannot reach its daemon"}


def _now() -> float:
    return time.clock_gettime(time.CLOCK_BOOTTIME)  # goes on through a suspend


class Agent:
    """Made on the event loop. `notify` takes the states of systemd's notification protocol."""

    def __init__(self, settings: Settings, notify: Callable[[str], None]) -> None:
        self._settings, self._notify = settings, notify
        ca_file = settings.ca_file if settings.login().tls else None
        self._client = Client(
            settings.device, settings.password(), settings.broker, prefix=settings.prefix, ca_file=ca_file
        )
        self._unlocked_file = runtime_folder() / "unlocked"
        self._guard = Guard(self._unlocked_file.read_text(errors="replace") if self._unlocked_file.exists() else "")
        self._logind = Logind(self._ask_again)
        self._capture = Capture(settings, self._hear_hops)
        self._notice = desktop.Notice()
        self._screen: Screen | None = None
        self._wake, self._news = asyncio.Event(), asyncio.Event()  # for `_watch` and for `_talk`
        self._errands: set[asyncio.Task[None]] = set()
        self._fresh: list[RhythmHop] = []  # not yet known to have been typed into the session
        self._unsent: deque[RhythmHop] = deque(maxlen=UNSENT_HOPS)
        self._asked_logind = 0.0
        self._connected_at: float | None = None
        self._concern: str | None = None  # what the notification is about
        self._lock_fault: str | None = None
        self._wish_refusal: str | None = None
        self._stopping = False

    async def run(self) -> None:
        """Until the session ends, or SIGTERM or SIGINT."""
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, self._stop)
        try:
            async with AsyncExitStack() as stack:
                stack.callback(self._logind.close)
                await stack.enter_async_context(control.serving(self._handle))
                self._notify("READY=1")
                if not (screen := await self._await_session()):
                    return
                tasks = await stack.enter_async_context(asyncio.TaskGroup())
                for part in (self._listen(), self._talk(), self._capture.run()):
                    stack.callback(tasks.create_task(part).cancel)
                reason = await self._watch(screen)
                self._notify("STOPPING=1")
                log.info("leaving (%s)", reason)
                await self._client.goodbye(reason)
        except* Fault as faults:
            raise faults.exceptions[0] from None

    def _stop(self) -> None:
        self._stopping = True
        self._ask_again()

    def _ask_again(self) -> None:
        self._asked_logind = 0.0
        self._wake.set()

    async def _await_session(self) -> Screen | None:
        log.info("looking for a graphical session")
        while not self._stopping and not self._screen:
            self._wake.clear()
            if session := await self._logind.find(os.getuid()):
                log.info("guarding the %s session on %s as %s", session.type, session.seat, self._settings.device)
                command = self._settings.lock_command
                self._screen = Screen(self._logind, session, command, self._note_unlock, self._note_failure)
            else:
                self._notify("WATCHDOG=1")
                await _wait(self._wake, ASK_LOGIND_EVERY)
        return self._screen

    async def _watch(self, screen: Screen) -> str:
        """Keep capture and the lock in step with the session and the state. Never waits for the network."""
        departure = None
        while True:
            self._wake.clear()
            stopping, earlier = self._stopping, len(self._fresh)  # logind's answer below covers these hops
            if _now() - self._asked_logind >= ASK_LOGIND_EVERY:
                self._asked_logind = _now()
                departure = await self._logind.departure()
                if not await screen.refresh():
                    return departure or "logout"
                await self._come_or_go(departure)
            if stopping:
                return departure or "stopped"  # by someone who may want it gone: the daemon reports that
            state = self._guard.state
            if screen.takes_keys() and not departure and not (state and state.state == "paused"):
                self._capture.want(screen.session, state.models if state else ())
                self._unsent += self._fresh[:earlier]
                del self._fresh[:earlier]
            else:
                self._capture.want(None)
                self._fresh.clear()
            self._act()
            self._news.set()
            self._notify("WATCHDOG=1")
            await _wait(self._wake, TICK)

    async def _come_or_go(self, departure: str | None) -> None:
        if departure:
            await self._client.goodbye(departure)
            self._logind.allow_departure()
        else:
            with suppress(Fault):  # without the delay, the goodbye is only likely to come in time
                await self._logind.delay_departure()
            self._client.connect()

    def _act(self) -> None:
        challenge = self._guard.challenge
        step = self._guard.due(None if self._client.connected else datetime.now(UTC))
        if step == "lock":
            self._start(self._enforce())
        elif step and challenge:
            how = "Answer the challenge" if _has_page(challenge) else "Log in again"
            text = f"The typing does not look like the owner's. {how}, or the screen will lock."
            self._start(self._notice.show("Is it still you?", text, {"Verify": lambda: self._start(self._verify())}))
        if not challenge:
            self._lock_fault = None
        if self._client.connected or not self._connected_at:
            self._connected_at = time.monotonic()  # stands still through a suspend
        away = time.monotonic() - self._connected_at > AWAY_SECONDS
        unmet = challenge and self._guard.may_send  # no unlock is waiting for the broker
        trouble = "broker" if away else "capture" if self._capture.failed else None
        concern = "challenge" if unmet else "question" if self._guard.question else trouble
        if concern in _TROUBLES and concern != self._concern:
            self._start(self._notice.show(_TROUBLES[concern], _SEE_WHY))
        elif concern == "question" != self._concern and (rejected_at := self._guard.question):
            text = "If it was, stillyou learns that way of typing. If you are not sure, say no."
            replies = {
                "No": lambda: self._start(self._reply(False)),
                "Yes, it was me": lambda: self._start(self._reply(True)),
            }
            self._start(self._notice.show(f"Was that you, at {rejected_at.astimezone():%H:%M}?", text, replies))
        elif self._concern and not concern:
            self._start(self._notice.withdraw())
        self._concern = concern

    async def _verify(self) -> None:
        """Lead to the challenge page, or failing that to the system's login."""
        if not (challenge := self._guard.challenge):
            return
        try:
            if _has_page(challenge) and await desktop.run(["xdg-open", await api.challenge_page(self._settings)]):
                return
        except Fault as fault:
            log.warning("%s", fault)
        if self._guard.challenge == challenge:
            await self._enforce()

    async def _enforce(self) -> None:
        """Once: a locker that we cannot see may have worked, and trying on would shut the owner out.

        Only a desktop that is still starting gets a second try.
        """
        challenge, session = self._guard.challenge, self._screen.session if self._screen else None
        started = session.started + DESKTOP_START if session else 0
        early = time.monotonic() < started
        try:
            await self._lock()
        except Fault as fault:
            if not early:
                self._note_failure(fault)
                return
            await asyncio.sleep(started - time.monotonic())
            if self._guard.challenge == challenge and self._guard.may_send:  # no unlock has met it
                await self._enforce()

    def _note_failure(self, fault: Fault) -> None:
        log.error("the screen did not lock: %s", fault)
        self._lock_fault = str(fault)
        text = html.escape(str(fault), quote=False)  # a notification's text is markup
        self._start(self._notice.show("The screen did not lock", text, {"Retry": lambda: self._start(self._enforce())}))

    async def _lock(self) -> None:
        if not self._screen:
            raise Fault("there is no graphical session to lock")
        await self._screen.lock()
        self._lock_fault = None
        self._wake.set()
        log.info("the screen is locked")

    def _note_unlock(self) -> None:
        log.info("the screen was unlocked")
        self._guard.unlocked(_now())
        self._capture.want(None)  # what was typed before may be an intruder's, and would count against the owner
        self._fresh.clear()
        self._unsent.clear()
        if challenge := self._guard.challenge:
            self._unlocked_file.write_text(challenge.id)
        self._wake.set()

    def _hear_hops(self, hops: list[RhythmHop]) -> None:
        self._fresh += hops
        self._ask_again()

    async def _listen(self) -> None:
        async for update in self._client:
            if isinstance(update, DeviceState):
                before = self._guard.state
                if before and (before.state, update.state) == ("enrolling", "trusted") and update.enforce:
                    self._start(self._notice.show("stillyou knows your typing", "It guards this session from now on."))
                self._guard.hear(update)
                self._wake.set()
            elif isinstance(update, Refusal) and update.reason != "unknown_topic":  # that one is the doctor's probe
                log.warning("the daemon refuses a message on in/%s: %s", update.kind, update.detail)
                if update.reason == "not_an_agent":
                    self._guard.give_up()
                elif update.kind in ("pause", "claim", "teach"):
                    self._wish_refusal = update.detail

    async def _talk(self) -> NoReturn:
        client, told, told_at = self._client, ("", False), 0.0
        while True:
            await self._news.wait()
            self._news.clear()
            if not client.connected:
                told = "", told[1]
                continue
            with suppress(ConnectionError):
                if report := self._guard.report(_now()):
                    await client.answer("system", report.challenge, {"late": True} if report.late else None)
                if self._unsent and self._guard.may_send:
                    hops = [self._unsent.popleft() for _ in range(len(self._unsent))]
                    if not self._lock_fault:  # the daemon scores nothing now, and would take it for a recovery
                        await client.rhythm(msgspec.json.encode(Rhythm(hops)))
                fault = "lock_failed" if self._lock_fault else "capture_failed" if self._capture.failed else ""
                status = fault, bool(self._screen and self._screen.locked)
                if status != told or (fault and _now() - told_at > REPEAT_FAULT_EVERY):
                    await client.status(online=not fault, reason=fault, locked=status[1])
                    told, told_at = status, _now()

    async def _handle(self, request: control.Request) -> control.Reply:
        refusal = None
        try:
            if request.command == "lock":
                await self._lock()
            elif request.command == "pause":
                await self._pause(request.seconds)
            elif request.command == "claim":
                await self._claim()
            elif request.command == "teach":
                await self._teach()
        except (Fault, ConnectionError) as fault:
            refusal = str(fault)
        return control.Reply(
            refusal=refusal,
            device=self._settings.device,
            connected=self._client.connected,
            session=self._screen.session.type if self._screen else None,
            capturing=self._capture.working,
            capture_fault=self._capture.fault,
            lock_fault=self._lock_fault,
            state=self._guard.state,
        )

    async def _pause(self, seconds: float) -> None:
        await (self._prove() if seconds else self._client.ready(3))
        await self._wish(self._client.pause(seconds), lambda state: state.paused_until)
        if self._guard.state and (end := self._guard.state.paused_until):
            self._start(self._notice.show("stillyou is paused", f"It guards again from {end.astimezone():%H:%M}."))

    async def _teach(self) -> None:
        await self._prove()
        await self._wish(self._client.teach(), lambda state: state.teaching)
        text = "Start within a minute, and type a few sentences. It stops at your first pause."
        self._start(self._notice.show("stillyou is learning your typing", text))

    async def _reply(self, mine: bool) -> None:
        """To the notice that asks "Was that you?". Only a yes needs proof."""
        self._guard.question_closed()
        self._wake.set()
        try:
            if mine:
                await self._claim()
            elif self._guard.just_verified(_now() - JUST_UNLOCKED):
                await self._client.claim(mine=False)
        except (Fault, ConnectionError) as fault:
            self._start(self._notice.show("Nothing was learned", html.escape(str(fault), quote=False)))

    async def _claim(self) -> None:
        if not (rejected_at := self._guard.state and self._guard.state.rejected_at):
            raise Fault("no alarm's typing is held any more; run `stillyou agent teach` instead")
        if not self._guard.just_verified(_now() - JUST_UNLOCKED):
            await self._prove()
        if self._guard.state and self._guard.state.rejected_at != rejected_at:
            raise Fault("the latest alarm is another one now")
        await self._wish(self._client.claim(mine=True), lambda state: state.rejected_at)

    async def _prove(self) -> None:
        """A wish takes an unlock of its own: an earlier one does not show who is asking now."""
        await self._client.ready(3)
        since = _now()
        await self._lock()
        await _until(lambda: self._guard.just_verified(since), UNLOCK_WITHIN, "no unlock was accepted in time")

    async def _wish(self, sending: Awaitable[None], effect: Callable[[DeviceState], object]) -> None:
        """Send it, and wait until its effect shows in the state, or the daemon refuses."""
        guard = self._guard
        before, self._wish_refusal = guard.state and effect(guard.state), None
        await sending
        await _until(
            lambda: bool(self._wish_refusal or (guard.state and effect(guard.state) != before)),
            10,
            "the daemon does not answer",
        )
        if self._wish_refusal:
            raise Fault(self._wish_refusal)

    def _start(self, errand: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(errand)
        self._errands.add(task)
        task.add_done_callback(self._errands.discard)


def _has_page(challenge: Challenge) -> bool:
    return any(method != "system" for method in challenge.methods)


async def _wait(event: asyncio.Event, seconds: float) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()


async def _until(condition: Callable[[], bool], seconds: float, complaint: str) -> None:
    deadline = _now() + seconds
    while not condition():
        if _now() > deadline:
            raise Fault(complaint)
        await asyncio.sleep(0.1)
