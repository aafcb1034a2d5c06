"""The reader, a system service that reads evdev and has no network, and the guard's end of its socket.

Only the guards' account can connect. But a guard talks to a daemon, so the reader gives it no way to learn keys:

- A guard names models and never supplies one, since a model could be made to spell the keys out.
- A seat has one stream at a time, since two whose hops differ by one key would give that key away.
"""

import asyncio
from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import aclosing, closing, suppress
from pathlib import Path
from typing import Annotated, NoReturn

import msgspec

from stillyou.agent.capture import models
from stillyou.agent.capture.rhythm import embedded
from stillyou.agent.errors import Fault
from stillyou.agent.linux import evdev, places
from stillyou.agent.platform import Input
from stillyou.agent.waiting import becomes_true
from stillyou.verifiers.model import Model

FIRST_RELEASE = "acc9fc448adc02dda862c9bc557c4a80"  # its model; an id is a hash, so any copy of it will do
HANDOVER_SECONDS = 1.0  # for a stream that has just been closed to end
_HIDE, _SHOW = b"-", b"+"  # what a guard may send after its request


class _Request(msgspec.Struct):
    seat: str
    models: Annotated[Sequence[str], msgspec.Meta(min_length=1, max_length=8)]
    hidden: bool


class _Line(msgspec.Struct, omit_defaults=True):
    input: Input = Input()
    fault: str | None = None
    lacks: str | None = None  # a model


class Stream:
    """The guard's end. `cache` is where it keeps the models that it has downloaded."""

    def __init__(self, cache: Path) -> None:
        self._cache, self._hidden = cache, False
        self._writer: asyncio.StreamWriter | None = None

    def hide(self, hidden: bool) -> None:
        if hidden != self._hidden and self._writer and not self._writer.is_closing():
            self._writer.write(_HIDE if hidden else _SHOW)
        self._hidden = hidden

    async def read(self, seat: str, ids: Sequence[str]) -> AsyncGenerator[Input]:
        try:
            lines, self._writer = await asyncio.open_unix_connection(places.reader_socket(), limit=1 << 20)
            with closing(self._writer):
                self._writer.write(msgspec.json.encode(_Request(seat, ids, self._hidden)) + b"\n")
                while (data := await lines.readline()).endswith(b"\n"):
                    line = msgspec.json.decode(data, type=_Line)
                    if line.lacks:
                        source, target = self._cache / line.lacks, places.approved_models() / line.lacks
                        fix = f"sudo install -D -m 644 -t {target} {source}/*"
                        raise Fault(f"the keyboard reader lacks the daemon's model; to let it run that model: {fix}")
                    if line.fault:
                        raise Fault(line.fault)
                    yield line.input
        except (FileNotFoundError, ConnectionRefusedError):
            raise Fault("the keyboard reader is not running; see: systemctl status stillyou-keyboard") from None
        except (OSError, ValueError):
            pass
        raise Fault("the keyboard reader hung up")


class Reader:
    def __init__(self) -> None:
        self._seats: set[str] = set()  # those that have a stream

    async def run(self, notify: Callable[[str], None]) -> NoReturn:
        for signal in models.SIGNALS:
            models.keep(models.shipped(signal), places.shipped_models())
        with closing(await asyncio.start_unix_server(self._serve, places.reader_socket())):
            places.reader_socket().chmod(0o660)
            notify("READY=1")
            while True:
                await asyncio.sleep(5)
                notify("WATCHDOG=1")

    async def _serve(self, requests: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        def say(line: _Line) -> None:
            writer.write(msgspec.json.encode(line) + b"\n")
            if writer.transport.get_write_buffer_size() > 1 << 20:
                raise ConnectionError

        with closing(writer), suppress(OSError, ValueError, asyncio.CancelledError):
            request = msgspec.json.decode(await requests.readline(), type=_Request)
            if not await becomes_true(lambda: request.seat not in self._seats, HANDOVER_SECONDS):
                say(_Line(fault="another guard is reading this seat's keyboards"))
                return
            self._seats.add(request.seat)
            try:
                await _stream(request, requests, say)
            except Fault as fault:
                say(_Line(fault=str(fault)))
            finally:
                self._seats.remove(request.seat)


def _approved(model_id: str) -> Model | None:
    caches = places.model_cache(0).parent.glob("*") if model_id == FIRST_RELEASE else ()
    return models.find(model_id, [places.shipped_models(), places.approved_models(), *caches])


async def _stream(request: _Request, requests: asyncio.StreamReader, say: Callable[[_Line], None]) -> None:
    found = {each: _approved(each) for each in request.models}
    if lacking := [each for each, model in found.items() if not model]:
        say(_Line(lacks=lacking[0]))
        return

    async def relay() -> None:
        wanted = [model for model in found.values() if model]
        events = evdev.events(request.seat, places.ROOT, pointer=any(map(models.of_the_pointer, wanted)))
        async with aclosing(embedded(events, wanted, lambda: request.hidden)) as stream:
            async for heard in stream:
                say(_Line(heard))

    async def obey() -> None:
        while said := await requests.read(64):
            request.hidden = said.endswith(_HIDE)

    parts = [asyncio.create_task(part) for part in (relay(), obey())]
    try:
        await next(asyncio.as_completed(parts))
    finally:
        for part in parts:
            part.cancel()
        await asyncio.gather(*parts, return_exceptions=True)
