"""Home Assistant, by MQTT discovery on its own broker. It is told states and events, and can change nothing."""

import asyncio
import re
import socket
from collections.abc import Mapping
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Annotated, Any, get_args

import msgspec
from msgspec import Meta, field

from stillyou.actions.base import Action, Failed, Name, Notice
from stillyou.actions.remote import Remote
from stillyou.messages.duration import Duration
from stillyou.messages.events import DeviceState, State
from stillyou.mqtt import BrokerClient, LastingClient, Publication
from stillyou.network import BrokerLogin, address

MONITORING = "monitoring"  # the state shown where nothing is enforced, so that no automation locks
SHARE = 50  # devices published before the daemon's other work gets a turn


def _host_name() -> str:
    return re.sub(r"[^a-z0-9_-]", "-", socket.gethostname().partition(".")[0].lower())


class HomeAssistant(Remote, frozen=True, kw_only=True, tag="home_assistant"):
    username: str | None = None
    password_file: Path | None = None
    site: Name = field(default_factory=_host_name)  # keeps apart the daemons that share a broker
    discovery_prefix: Annotated[str, Meta(pattern=r"^[\w.-]+(/[\w.-]+)*\Z", max_length=128)] = "homeassistant"
    expires: Duration = Duration("5m")  # an automation takes an event as happening now

    def __post_init__(self) -> None:
        self.check_url("mqtt")

    def open(self) -> Action:
        return _Bridge(self)


class _Bridge(Action):
    """A device's state is retained first and deleted last, so the retained states tell what there is to delete."""

    mirrors = True

    def __init__(self, settings: HomeAssistant) -> None:
        place = address(settings.url, allow_plaintext=True)
        password = (settings.needed_secret if settings.username else settings.secret)(
            "password", settings.password_file
        )
        if password and not settings.username:
            raise ValueError("a password needs a username")
        login = BrokerLogin.at(place, settings.username, password, settings.ca_file)
        self._settings, self._root = settings, f"stillyou-{settings.site}"
        self._status = f"{self._root}/status"
        self._offline = Publication(self._status, b"offline", retain=True)
        self._broker = LastingClient(login, self._subscribe, self._receive, self._changed, will=self._offline)
        self._running: asyncio.Task[None] | None = None
        self._states: dict[str, bytes] | None = None  # until they are known
        self._up = asyncio.Event()
        self._announced: set[str] = set()
        self._stale: set[str] = set()

    def mirror(self, states: Mapping[str, DeviceState], *, complete: bool) -> None:
        before, now = self._states or {}, {name: self._shown(state) for name, state in states.items()}
        self._stale.update(name for name in now if now[name] != before.get(name))
        self._stale.update(before.keys() - now.keys() if complete else ())
        self._states = now if complete else before | now
        self._connect()
        self._publish_stale()

    async def send(self, notice: Notice) -> None:
        event = notice.event
        self._connect()
        await self._up.wait()
        if event.device in self._stale:
            self._publish(event.device)
        payload = msgspec.to_builtins(event) | {"event_type": event.type}
        del payload["challenge"], payload["type"]
        try:
            await self._broker.current.deliver(
                Publication(f"{self._root}/{event.device}/event", msgspec.json.encode(payload))
            )
        except ConnectionError as error:
            raise Failed(str(error)) from None

    async def close(self) -> None:
        running, self._running = self._running, None
        states, self._states, self._stale = self._states, None, set()
        if running:
            with suppress(ConnectionError, TimeoutError):
                async with asyncio.timeout(1):
                    if states is not None:
                        await self._broker.current.deliver(self._offline)
                    await self._broker.current.goodbye()
            running.cancel()
            await asyncio.wait([running])

    def _connect(self) -> None:
        self._running = self._running or asyncio.create_task(self._broker.run())

    async def _subscribe(self, broker: BrokerClient) -> None:
        with suppress(ConnectionError):  # an account that may only write will do
            await broker.listen([self._status, f"{self._root}/+/state"])

    def _changed(self, connected: bool) -> None:
        """The broker may have lost what it retained, or may hold devices that have been erased since."""
        (self._up.set if connected else self._up.clear)()
        if connected and self._states is not None:
            self._announced, self._stale = set(), self._stale | self._states.keys()
            self._retain(self._status, b"online")
            self._publish_stale()

    def _receive(self, topic: str, payload: bytes, retained: bool) -> None:
        if self._states is None:
            return
        if topic == self._status and payload == b"offline":  # the farewell of a connection that this one replaced
            self._retain(self._status, b"online")
        elif topic != self._status and retained and (name := topic.split("/")[1]) not in self._states:
            self._stale.add(name)
            self._publish_stale()

    def _publish_stale(self) -> None:
        if not self._broker.connected or self._states is None:
            return
        for name in list(islice(self._stale, SHARE)):
            self._publish(name)
        if self._stale:
            asyncio.get_running_loop().call_soon(self._publish_stale)

    def _publish(self, name: str) -> None:
        self._stale.remove(name)
        discovery = f"{self._settings.discovery_prefix}/device/{self._root}/{name}/config"
        if not (state := (self._states or {}).get(name, b"")):
            self._announced.discard(name)
            self._retain(discovery, b"")
        self._retain(f"{self._root}/{name}/state", state)
        if state and name not in self._announced:
            self._announced.add(name)
            self._retain(discovery, msgspec.json.encode(self._describe(name)))

    def _retain(self, topic: str, payload: bytes) -> None:
        with suppress(ConnectionError):  # all is published again on reconnecting
            self._broker.current.send(Publication(topic, payload, qos=0, retain=True))

    def _shown(self, state: DeviceState) -> bytes:
        if state.enforce or self._settings.unenforced:
            return msgspec.json.encode({"state": state.state, "trust": round(100 * state.trust)})
        return msgspec.json.encode({"state": MONITORING, "trust": None})

    def _describe(self, name: str) -> dict[str, Any]:
        def entity(key: str, platform: str, topic: str, **options: Any) -> dict[str, Any]:
            identity = {"platform": platform, "name": key.title(), "unique_id": f"{self._root}/{name}/{key}"}
            return {key: identity | {"state_topic": f"{self._root}/{name}/{topic}"} | options}

        states = [*get_args(State), MONITORING]
        return {
            "device": {"identifiers": [f"{self._root}/{name}"], "name": name, "manufacturer": "stillyou"},
            "origin": {"name": "stillyou"},
            "availability_topic": self._status,
            "components": {
                **entity(
                    "state",
                    "sensor",
                    "state",
                    value_template="{{ value_json.state }}",
                    device_class="enum",
                    options=states,
                ),
                **entity("trust", "sensor", "state", value_template="{{ value_json.trust }}", unit_of_measurement="%"),
                **entity("event", "event", "event", event_types=self._settings.events),
            },
        }
