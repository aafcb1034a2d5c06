"""Key events from an X server, through its RECORD extension. This needs no privilege."""

import asyncio
import os
import struct
from collections.abc import AsyncGenerator
from contextlib import suppress
from typing import Any

from Xlib import X
from Xlib.display import Display
from Xlib.error import ConnectionClosedError, DisplayError
from Xlib.ext import record

from stillyou.agent.capture.rhythm import KeyEvent
from stillyou.agent.errors import Fault

_EVENT = struct.Struct("=BB2xI24x")  # type, keycode, time
_KEYCODE_OFFSET = 8  # from Linux's codes
_KEYS_ONLY = {
    **dict.fromkeys(["core_requests", "core_replies", "delivered_events", "errors"], (0, 0)),
    **dict.fromkeys(["ext_requests", "ext_replies"], (0, 0, 0, 0)),
    **dict.fromkeys(["client_started", "client_died"], False),
    "device_events": (X.KeyPress, X.KeyRelease),
}


async def key_events(name: str) -> AsyncGenerator[list[KeyEvent]]:
    """`name` is the session's display, where logind knows it."""
    name = name or os.environ.get("DISPLAY", "")
    try:
        display = await asyncio.to_thread(Display, name)
    except (DisplayError, ConnectionClosedError, OSError, OverflowError):
        fix = "in the desktop, run: systemctl --user import-environment DISPLAY XAUTHORITY"
        raise Fault(f"cannot open the X display '{name}'; {fix}") from None
    loop, readable, descriptor = asyncio.get_running_loop(), asyncio.Event(), display.fileno()
    replies: list[Any] = []
    loop.add_reader(descriptor, readable.set)
    try:
        if not display.has_extension("RECORD"):
            raise Fault("the X server has its RECORD extension turned off; turn it on in xorg.conf")
        context = display.record_create_context(0, [record.AllClients], [_KEYS_ONLY])
        opcode = display.display.get_extension_major("RECORD")
        record.EnableContext(replies.append, display=display.display, opcode=opcode, context=context, defer=True)
        display.flush()
        while True:
            display.pending_events()  # reads what has come, without waiting
            if replies:
                data = b"".join(reply.data for reply in replies if reply.category == record.FromServer)
                replies.clear()
                events = _EVENT.iter_unpack(data)
                yield [KeyEvent(code - _KEYCODE_OFFSET, kind & 0x7F == X.KeyPress, time) for kind, code, time in events]
            await readable.wait()
            readable.clear()
    except ConnectionClosedError:
        raise Fault("the X server hung up") from None
    finally:
        loop.remove_reader(descriptor)
        with suppress(ConnectionClosedError):
            display.close()
