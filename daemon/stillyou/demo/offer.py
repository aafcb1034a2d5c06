"""The demo's last word, on a terminal: the Try-it page."""

import asyncio
import os
import sys
import threading
from concurrent.futures import Future
from contextlib import suppress

from stillyou.demo.stage import Stage
from stillyou.service.http import links
from stillyou.service.store import tokens

PATIENCE = 60.0  # seconds, so that a terminal with no one at it is not held


async def offer(stage: Stage) -> None:
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        return
    with suppress(TimeoutError, asyncio.CancelledError):  # Ctrl-C is a way to say no
        answer = await asyncio.wait_for(_ask("\nTry it on your own hands, in a browser? [Y/n] "), PATIENCE)
        if answer and answer.strip().lower() in ("", "y", "yes"):
            await _host(stage)
    print()


async def _host(stage: Stage) -> None:
    database = stage.operator.database
    link = links.for_operator(database, stage.operator.config.http.address, "try")
    print(f"\n  {link.url}", flush=True)
    opening = asyncio.create_task(asyncio.to_thread(links.open_in_browser, database, link))
    try:
        await _ask("\nPress Enter when you are done. All that was learned is then deleted.\n")
    finally:
        tokens.surrender(database, link.token)  # which ends the wait for a browser
        await opening


async def _ask(question: str) -> str:
    """Unlike `input`, it can be cancelled."""
    print(question, end="", flush=True)
    line: Future[str] = Future()
    line.set_running_or_notify_cancel()
    threading.Thread(target=lambda: line.set_result(os.read(0, 1024).decode(errors="replace")), daemon=True).start()
    return await asyncio.wrap_future(line)
