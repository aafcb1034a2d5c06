"""How `stillyou agent ...` reaches the running agent: one line each way, on a socket that only its user can open."""

import asyncio
import fcntl
import socket
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, closing, suppress
from typing import Literal

import msgspec

from stillyou.agent.errors import Fault
from stillyou.agent.settings import runtime_folder
from stillyou.messages.events import DeviceState


class Request(msgspec.Struct):
    command: Literal["status", "lock", "pause", "claim", "teach"]
    seconds: float = 0


class Reply(msgspec.Struct, kw_only=True):
    """How things stand after the request."""

    refusal: str | None = None
    device: str
    connected: bool = False
    session: str | None = None  # its type
    capturing: bool = False
    capture_fault: str | None = None
    lock_fault: str | None = None
    state: DeviceState | None = None


@asynccontextmanager
async def serving(handle: Callable[[Request], Awaitable[Reply]]) -> AsyncIterator[None]:
    async def converse(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer), suppress(OSError, ValueError, asyncio.CancelledError):
            request = msgspec.json.decode(await reader.readline(), type=Request)
            writer.write(msgspec.json.encode(await handle(request)) + b"\n")

    folder = runtime_folder()
    folder.mkdir(0o700, exist_ok=True)
    with (folder / "agent.lock").open("a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Fault("an agent is already running for this user") from None
        with closing(await asyncio.start_unix_server(converse, folder / "agent.sock")):
            yield


def ask(request: Request, seconds: float = 30) -> Reply:
    try:
        with socket.socket(socket.AF_UNIX) as agent, agent.makefile("rb") as replies:
            agent.settimeout(seconds)
            agent.connect(str(runtime_folder() / "agent.sock"))
            agent.sendall(msgspec.json.encode(request) + b"\n")
            reply = msgspec.json.decode(replies.readline(), type=Reply)
    except (OSError, msgspec.DecodeError):
        raise Fault("the agent does not answer; start it with: systemctl --user restart stillyou-agent") from None
    if reply.refusal:
        raise Fault(reply.refusal)
    return reply
