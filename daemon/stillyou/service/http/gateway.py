"""What a device does over HTTP: the same input and output as over MQTT."""

import asyncio
import zlib
from typing import Annotated, Literal

from msgspec import Meta, Struct, json, structs

from stillyou.decision.core import KINDS
from stillyou.messages.events import Challenge, DeviceState, Event
from stillyou.messages.wire import MAX_PHOTO_BYTES, BadMessage, decode
from stillyou.service.errors import NotFound
from stillyou.service.http.routing import DEVICE, PASSWORD, READ, Call, Done, Routes
from stillyou.service.store import history, lookup, saved_models
from stillyou.service.store.database import Database
from stillyou.service.store.encoding import read_state
from stillyou.verifiers.signals import SIGNALS

route = Routes()

Kind = Literal[KINDS]  # type: ignore[valid-type]

# What each token may send. A password may send anything; a page must not pause its own guard or vouch for itself.
SENDS = {
    "device": (*SIGNALS, "answer", "claim", "status"),
    "answer": ("answer", "claim"),
    "phone": tuple(topic for spec in SIGNALS.values() if spec.app_topics for topic in spec.topics),
}
EVENTS_AT_ONCE = 100


class Answering(Struct):
    method: str


class Updates(Struct):
    cursor: str
    state: DeviceState
    events: list[Event]


@route("POST /v1/devices/{name}/in/{kind}", (PASSWORD, *SENDS), limit=MAX_PHOTO_BYTES)
async def send(call: Call, name: str, kind: Kind, body: bytes) -> Done:
    """Send what the MQTT topic `in/<kind>` takes. The reply comes when it has been scored."""
    if (scope := call.bearer.scope) != PASSWORD:
        if kind not in SENDS[scope]:
            raise BadMessage("forbidden", f"this token cannot send '{kind}'")
        if kind == "answer" and decode(body, Answering, MAX_PHOTO_BYTES).method == "system":
            raise BadMessage("forbidden", "a token cannot answer 'system'")
    await call.daemon.submit(name, kind, body)
    return Done()


@route("GET /v1/devices/{name}/updates", (PASSWORD, *SENDS))
async def updates(
    call: Call,
    name: str,
    cursor: Annotated[str, Meta(pattern=r"^(\d{1,15}\.\d{0,10})?$")] = "",
    wait: Annotated[float, Meta(ge=0, le=60)] = 25,
    passkeys: bool = False,
) -> Updates:
    """The state, and the events since `cursor`. Given the last reply's cursor, it waits for a change.

    With `passkeys`, a challenge also offers the user's passkey.
    """
    stored, news = await asyncio.to_thread(_read, call.database, name, cursor, passkeys)
    if news.cursor == cursor:
        await call.watch.change(name, stored, wait)
        _, news = await asyncio.to_thread(_read, call.database, name, cursor, passkeys)
    return news


def _read(database: Database, name: str, cursor: str, passkeys: bool) -> tuple[bytes, Updates]:
    if not (stored := lookup.payloads(database, [name]).get(name)):
        raise NotFound(f"there is no device {name!r}")
    state, new = read_state(stored), []
    if cursor and (seen := int(cursor.partition(".")[0])) < state.seq:
        first = max(seen, state.seq - EVENTS_AT_ONCE) + 1
        new = [event.public() for event in history.between(database, name, first, state.seq)]
    if passkeys and state.challenge:
        state = structs.replace(state, challenge=_with_passkey(database, name, state.challenge))
    return stored, Updates(f"{state.seq}.{zlib.crc32(json.encode(state))}", state, new)


def _with_passkey(database: Database, name: str, challenge: Challenge) -> Challenge:
    for user in lookup.owners(database, [name]).values():
        for record, _ in lookup.users_named(database, user):
            if credential := record.methods.get("passkey"):
                from stillyou.verifiers import passkey

                options = passkey.request_options(credential, challenge.id)
                return structs.replace(challenge, methods=("passkey", *challenge.methods), passkey=options)
    return challenge


@route("GET /v1/models/{id}", (*DEVICE, *READ), cost=100)
def model(call: Call, id: str) -> bytes:
    """A model that a state names, for a device that embeds its own typing."""
    if (packed := saved_models.packed(call.database, id)) is None:
        raise NotFound(f"there is no model {id}")
    return packed
