"""`stillyou agent`."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from stillyou.cli.common import AsJson, duration, print_json, print_table
from stillyou.service.errors import Problem

if TYPE_CHECKING:
    from stillyou.agent.control import Reply

app = typer.Typer()


@contextmanager
def explained() -> Iterator[None]:
    """A fault on the desktop is shown as any other problem is."""
    from stillyou.agent.errors import Fault

    try:
        yield
    except Fault as fault:
        raise Problem(str(fault)) from None


@app.callback(invoke_without_command=True)
def agent(
    context: typer.Context,
    config: Annotated[Path | None, typer.Option(metavar="FILE", help="The agent's YAML config.")] = None,
) -> None:
    """Guard this desktop session. With a command, talk to the agent that does."""
    context.with_resource(explained())
    if context.invoked_subcommand:
        return
    from stillyou.agent import settings
    from stillyou.agent.agent import Agent
    from stillyou.service import logs, systemd

    async def run() -> None:
        await Agent(settings.load(config), systemd.notify).run()

    logs.configure("info")
    asyncio.run(run())


@app.command()
def status(as_json: AsJson = False) -> None:
    """Show what the agent is doing, and what the daemon last said."""
    from stillyou.agent.control import Request, ask

    reply = ask(Request("status"))
    if as_json:
        print_json([reply])
    else:
        _print(reply)


@app.command()
def lock() -> None:
    """Lock the screen, so that the unlock counts as a verification with any locker."""
    from stillyou.agent.control import Request, ask

    ask(Request("lock"))


@app.command()
def pause(
    seconds: Annotated[
        float, typer.Option("--for", parser=duration, metavar="DURATION", help="Such as 30m or 2h.")
    ] = 3600,
) -> None:
    """Stop guarding for a time: for pairing, a guest or a game. The screen locks, and your unlock grants it."""
    _print(_ask_with_proof("pause", float(seconds)))


@app.command()
def claim() -> None:
    """Say that the typing which raised the last alarm was yours. The screen locks, and your unlock proves it."""
    _ask_with_proof("claim")
    print("That typing is learned once your next sentences bear it out.")


@app.command()
def teach() -> None:
    """Teach it a new keyboard. The screen locks; after your unlock, it learns until your first pause."""
    _ask_with_proof("teach")
    print("Start within a minute, and type a few sentences in any window.")


def _ask_with_proof(command: Literal["pause", "claim", "teach"], seconds: float = 0) -> "Reply":
    from stillyou.agent.control import Request, ask

    if ask(Request("status")).connected:  # or else the agent says why not
        print("If the screen locks, unlock it to confirm.", flush=True)
    return ask(Request(command, seconds), 180)


@app.command()
def resume() -> None:
    """End a pause."""
    from stillyou.agent.control import Request, ask

    _print(ask(Request("pause", 0)))


@app.command(hidden=True)
def keyboard() -> None:
    """Run the keyboard reader, as its system unit does."""
    from contextlib import suppress
    from signal import SIGTERM, default_int_handler, signal

    from stillyou.agent.capture.reader import Reader
    from stillyou.service import systemd

    signal(SIGTERM, default_int_handler)
    with suppress(KeyboardInterrupt):
        asyncio.run(Reader().run(systemd.notify))


def _print(reply: "Reply") -> None:
    facts = [(fact, getattr(reply, fact)) for fact in ("device", "connected", "session", "capturing")]
    if state := reply.state:
        facts += [("state", state.state), ("trust", state.trust), ("enrolled", f"{state.progress:.0%}")]
        facts += [("enforced", state.enforce), ("paused until", state.paused_until), ("unscorable", state.unscorable)]
    facts += [("capture fault", reply.capture_fault), ("lock fault", reply.lock_fault)]
    print_table((), (fact for fact in facts if fact[1] is not None))
