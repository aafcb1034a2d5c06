"""The demo's script: an owner enrols and works, then an intruder takes over."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from rich.console import Console

from stillyou.client import Client
from stillyou.decision.records import DeviceKind
from stillyou.demo import stage
from stillyou.demo.hand import Hand
from stillyou.demo.offer import offer
from stillyou.demo.phone import Walker
from stillyou.demo.typist import Typist
from stillyou.messages.events import DeviceState, Event, EventType
from stillyou.service.errors import Problem
from stillyou.system import native

COLOURS = {"enrolling": "cyan", "trusted": "green", "challenged": "yellow", "locked": "red", "paused": "blue"}

console = Console(highlight=False, soft_wrap=True)
say = console.print


class Scene:
    """One device, with a line on the screen for each step and event."""

    def __init__(self, client: Client, kind: str, unit: str) -> None:
        self.client, self._kind, self._unit = client, kind, unit

    async def play(
        self, act: Callable[[int], dict[str, Any]], size: int, steps: int, until: EventType | None = None
    ) -> None:
        """Send `size` keys or seconds a step, for `steps` or until the event that the scene waits for."""
        for step in range(1, steps + 1):
            await self.client.send(self._kind, act(size))
            events = await self.listen(f"{step * size:>4} {self._unit}")
            if any(event.type == until for event in events):
                return
        if until:
            raise Problem(f"the demo expected the event '{until}', and it did not come")

    async def listen(self, label: str = "") -> list[Event]:
        """Wait for the state that answers what was sent, and for the events that it counts."""
        events: list[Event] = []
        seq, state = self.client.state.seq if self.client.state else 0, None
        with suppress(TimeoutError):
            async with asyncio.timeout(3):
                while not state or seq < state.seq:
                    update = await anext(self.client)
                    if isinstance(update, DeviceState):
                        state = update
                    elif isinstance(update, Event):
                        events.append(update)
                        seq = update.seq
        if state and label:
            say(f"  {label:<10} {_gauge(state)}")
        for event in events:
            say(f"  [bold]event: {event.type}[/]  {event.detail}")
        return events


def _gauge(state: DeviceState) -> str:
    name, value = ("learned", state.progress) if state.state == "enrolling" else ("trust", state.trust)
    bar = "#" * round(20 * value)
    return f"[{COLOURS[state.state]}]{bar:.<20}[/] {name} {value:4.0%}  {state.state}"


async def _laptop(client: Client) -> None:
    scene, owner, intruder = Scene(client, "keys", "keys"), Typist(0), Typist(1)
    await scene.listen()
    say("\n[bold]A simulated owner types on a laptop, and is enrolled.[/]")
    await scene.play(owner.message, 250, 5, "enrolled")
    say("\n[bold]The owner goes on working.[/]")
    await scene.play(owner.message, 100, 3)
    say("\n[bold]A simulated intruder takes the keyboard.[/]")
    intruder.clock = owner.clock + 5000
    await scene.play(intruder.message, 25, 8, "reauth")
    say("\n[bold]The intruder ignores the challenge, and types on.[/]")
    await scene.play(intruder.message, 75, 6, "lock")
    say("\n[bold]The owner returns, and unlocks the session.[/]")
    assert client.state and client.state.challenge
    await client.answer("system", client.state.challenge.id)
    await scene.listen()


async def _browser(client: Client) -> None:
    scene, owner, thief = Scene(client, "pointer", "s"), Hand(0), Hand(1)
    await scene.listen()
    say("\n[bold]A simulated visitor of a site only points and clicks, and is enrolled.[/]")
    await scene.play(owner.message, 90, 8, "enrolled")
    say("\n[bold]A simulated thief uses their session, with another mouse.[/]")
    thief.clock = owner.clock + 5000
    await scene.play(thief.message, 20, 9, "reauth")


async def _phone(client: Client) -> None:
    scene, owner, thief = Scene(client, "motion", "s"), Walker(0), Walker(1)
    await scene.listen()
    say("\n[bold]A simulated owner walks with a phone, and is enrolled.[/]")
    await scene.play(owner.message, 60, 12, "enrolled")
    await scene.play(owner.message, 15, 2)
    say("\n[bold]A simulated thief walks off with it. A phone cannot answer, so it only alerts.[/]")
    await scene.play(thief.message, 8, 8, "reauth")


async def _run() -> None:
    say("The daemon, its broker and its models are real. The people are [bold]simulated[/], and sped up.")
    async with stage.running() as running:
        scripts: dict[DeviceKind, Callable[[Client], Awaitable[None]]] = {
            "agent": _laptop,
            "browser": _browser,
            "phone": _phone,
        }
        for kind, script in scripts.items():
            async with running.device(f"simulated-{kind}", kind) as client:
                await client.ready(30)
                await script(client)
        await offer(running)


def main() -> None:
    logging.getLogger("stillyou").setLevel(logging.ERROR)  # a device's first tries find the daemon still starting
    native.run(_run())
