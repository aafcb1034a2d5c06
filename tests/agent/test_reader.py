"""The keyboard reader, on pipes that stand in for evdev devices."""

import asyncio
import os
from contextlib import aclosing

import pytest

from rigs.desktop import Desktop
from rigs.keyboards import Keyboard
from rigs.strokes import hops_of, typed
from stillyou.agent.capture import evdev, models, reader
from stillyou.agent.errors import Fault
from stillyou.verifiers.keys import KeysSignal
from stillyou.verifiers.model import Model

SHIPPED = models.shipped()


@pytest.fixture
def desktop(monkeypatch):
    with Desktop(kind="wayland") as desktop:
        monkeypatch.setenv("DBUS_SYSTEM_BUS_ADDRESS", desktop.env["DBUS_SYSTEM_BUS_ADDRESS"])
        yield desktop


@pytest.fixture
async def root(desktop, tmp_path_factory, monkeypatch):
    monkeypatch.setattr(evdev, "SCAN_SECONDS", 0.05)
    root, ready = tmp_path_factory.mktemp("root"), asyncio.Event()
    (root / reader.SOCKET).parent.mkdir(parents=True)
    running = asyncio.create_task(reader.Reader(root).run(lambda _: ready.set()))
    await ready.wait()
    yield root
    running.cancel()
    await asyncio.wait([running])


def stream(root, model=SHIPPED):
    return aclosing(reader.hops([model.id], root / "cache", root))


def embedding(rows):
    return KeysSignal(SHIPPED).embed(hops_of(rows)[:1])[0].astype("<f2").tobytes()


async def test_keyboards_come_and_go_and_only_this_seats_are_read(root):
    first, rows = Keyboard(root, 0), typed(26)
    Keyboard(root, 1, "E:ID_INPUT_KEYBOARD=1\nE:ID_SEAT=seat1").type(typed(60, seed=1))
    Keyboard(root, 2, "E:ID_INPUT_MOUSE=1").type(typed(60, seed=2))
    async with stream(root) as hops:
        assert await anext(hops) == []
        first.type(rows[:10])
        await asyncio.sleep(0.2)
        first.unplug()
        Keyboard(root, 3).type(rows[10:])
        assert [hop.embeddings for hop in await anext(hops)] == [{SHIPPED.id: embedding(rows)}]


@pytest.mark.parametrize("change", [{"LockedHint": True}, {"Active": False}])
async def test_nothing_comes_from_a_locked_or_inactive_session(desktop, root, change):
    keyboard = Keyboard(root, 0)
    async with stream(root) as hops:
        await anext(hops)
        keyboard.type(typed(60))
        desktop.set(**change)  # blocks the reader too, which so finds the keys before the signal
        with pytest.raises(Fault, match="no longer active"):
            await anext(hops)
    desktop.log_in("c2", os.getuid() + 1)
    async with stream(root) as hops:
        with pytest.raises(Fault, match="only the user of an active, unlocked session"):
            await anext(hops)


async def test_a_user_gets_one_stream_at_a_time(root):
    async with stream(root) as first, stream(root) as second:
        await anext(first)
        with pytest.raises(Fault, match="another program"):
            await anext(second)
    async with stream(root) as third:
        assert await anext(third) == []


async def test_only_a_model_that_root_has_put_in_place_is_run(root):
    model = Model(SHIPPED.files | {"note.json": b"{}"}, "the daemon")
    models.keep(model, root / "cache")
    async with stream(root, model) as hops:
        with pytest.raises(Fault, match=f"sudo install .* /etc/stillyou/models/{model.id} "):
            await anext(hops)
    models.keep(model, root / reader.APPROVED)
    async with stream(root, model) as hops:
        assert await anext(hops) == []
