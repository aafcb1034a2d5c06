"""The keyboard reader, a system service that reads evdev for Wayland sessions, and the agent's end of its socket.

Any user may connect, so the reader trusts none of them:

- A user gets only what is typed on their own seat, while their session is active and unlocked.
- A user names models and never supplies one, since a model could be made to spell the keys out.
- A user gets one stream at a time, since two whose hops differ by one key would give that key away.
"""

import asyncio
import socket
import struct
import sys
from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import aclosing, closing, suppress
from pathlib import Path
from typing import Annotated, NoReturn

import msgspec

from stillyou.agent.capture import evdev, models
from stillyou.agent.capture.rhythm import embedded
from stillyou.agent.errors import Fault
from stillyou.agent.logind import Logind, Session
from stillyou.messages.keys import RhythmHop

SOCKET = "run/stillyou-keyboard/socket"
APPROVED = "etc/stillyou/models"  # put there by root
EARLIER = "var/lib/stillyou-keyboard"  # shipped with this version or an earlier one
ROOT = Path("/")

CHECK_SECONDS = 5.0
HANDOVER_SECONDS = 0.5  # for a stream that its user has just closed to end
_Request = Annotated[list[str], msgspec.Meta(min_length=1, max_length=4)]


class _Line(msgspec.Struct, omit_defaults=True):
    hops: list[RhythmHop] = []
    fault: str | None = None
    lacks: str | None = None  # a model


async def hops(ids: Sequence[str], cache: Path, root: Path = ROOT) -> AsyncGenerator[list[RhythmHop]]:
    """The agent's end. `cache` is where it keeps the models that it has downloaded."""
    try:
        lines, writer = await asyncio.open_unix_connection(root / SOCKET)
        with closing(writer):
            writer.write(msgspec.json.encode(ids) + b"\n")
            while (data := await lines.readline()).endswith(b"\n"):
                line = msgspec.json.decode(data, type=_Line)
                if line.lacks:
                    fix = f"sudo install -D -m 644 -t /{APPROVED}/{line.lacks} {cache / line.lacks}/*"
                    raise Fault(f"the keyboard reader lacks the daemon's model; to let it run that model: {fix}")
                if line.fault:
                    raise Fault(line.fault)
                yield line.hops
    except (FileNotFoundError, ConnectionRefusedError):
        fix = f"sudo {sys.executable} -m stillyou install --keyboard"
        raise Fault(f"Wayland needs the keyboard reader, which is not running; run: {fix}") from None
    except (OSError, ValueError):
        pass
    raise Fault("the keyboard reader hung up")


class Reader:
    def __init__(self, root: Path = ROOT) -> None:
        self._root = root
        self._streams: dict[int, asyncio.Event] = {}  # by uid; set when logind has news
        self._logind = Logind(self._nudge)

    async def run(self, notify: Callable[[str], None]) -> NoReturn:
        models.keep(models.shipped(), self._root / EARLIER)
        with closing(self._logind), closing(await asyncio.start_unix_server(self._serve, self._root / SOCKET)):
            (self._root / SOCKET).chmod(0o666)
            notify("READY=1")
            while True:
                await asyncio.sleep(CHECK_SECONDS)
                self._nudge()
                notify("WATCHDOG=1")

    def _nudge(self) -> None:
        for news in self._streams.values():
            news.set()

    async def _serve(self, requests: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        def say(line: _Line) -> None:
            writer.write(msgspec.json.encode(line) + b"\n")
            if writer.transport.get_write_buffer_size() > 1 << 16:
                raise ConnectionError

        _, uid, _ = struct.unpack(
            "iII", writer.get_extra_info("socket").getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
        )
        with closing(writer), suppress(OSError, ValueError, asyncio.CancelledError):
            if uid in self._streams:
                await asyncio.sleep(HANDOVER_SECONDS)
            if uid in self._streams:
                say(_Line(fault="another program of this user is connected to the keyboard reader"))
                return
            self._streams[uid] = asyncio.Event()
            try:
                await self._stream(uid, requests, say)
            except Fault as fault:
                say(_Line(fault=str(fault)))
            finally:
                del self._streams[uid]

    async def _stream(self, uid: int, requests: asyncio.StreamReader, say: Callable[[_Line], None]) -> None:
        ids = msgspec.json.decode(await asyncio.wait_for(requests.readline(), CHECK_SECONDS), type=_Request)
        session = await self._logind.find(uid)
        if not (session and session.in_use):
            raise Fault("the keyboard reader serves only the user of an active, unlocked session")
        found = {each: models.find(each, [self._root / APPROVED, self._root / EARLIER]) for each in ids}
        if lacking := [each for each, model in found.items() if not model]:
            say(_Line(lacks=lacking[0]))
            return

        async def relay() -> None:
            keys = evdev.key_events(session.seat, self._root)
            async with aclosing(embedded(keys, [model for model in found.values() if model])) as stream:
                async for typed in stream:
                    await self._check(session)
                    say(_Line(typed))

        async def supervise() -> None:
            while await self._streams[uid].wait():
                self._streams[uid].clear()
                await self._check(session)

        parts = [asyncio.ensure_future(part) for part in (relay(), supervise(), requests.read(1))]
        try:
            await next(asyncio.as_completed(parts))
        finally:
            for part in parts:
                part.cancel()
            await asyncio.gather(*parts, return_exceptions=True)

    async def _check(self, session: Session) -> None:
        if await self._logind.read(session.path) != session:
            raise Fault("the session is no longer active and unlocked")
