"""The keyboard reader, on pipes that stand in for evdev devices."""

import asyncio
from contextlib import aclosing

import msgspec
import pytest

from rigs.keyboards import Keyboard
from rigs.strokes import hops_of, typed
from stillyou.agent.capture import models
from stillyou.agent.errors import Fault
from stillyou.agent.linux import evdev, places, reader
from stillyou.agent.platform import Input
from stillyou.messages.keys import Rhythm
from stillyou.verifiers.keys import KeysSignal
from stillyou.verifiers.model import Model

SHIPPED = models.shipped()


@pytest.fixture
async def root(tmp_path_factory, monkeypatch):
    monkeypatch.setattr(evdev, "SCAN_SECONDS", 0.05)
    monkeypatch.setattr(places, "ROOT", root := tmp_path_factory.mktemp("root"))
    places.reader_socket().parent.mkdir(parents=True)
    ready = asyncio.Event()
    running = asyncio.create_task(reader.Reader().run(lambda _: ready.set()))
    await ready.wait()
    yield root
    running.cancel()
    await asyncio.wait([running])


def stream(model=SHIPPED, end=None):
    return aclosing((end or reader.Stream(places.model_cache(0))).read("seat0", [model.id]))


async def next_hop_is_that_of(rows, heard):
    (hop,) = msgspec.json.decode((await anext(heard)).message, type=Rhythm).hops
    return hop.embeddings == {SHIPPED.id: KeysSignal(SHIPPED).embed(hops_of(rows)[:1])[0].astype("<f2").tobytes()}


async def test_keyboards_come_and_go_and_only_this_seats_are_read(root):
    first, rows = Keyboard(root, 0), typed(26)
    Keyboard(root, 1, "E:ID_INPUT_KEYBOARD=1\nE:ID_SEAT=seat1").type(typed(60, seed=1))
    Keyboard(root, 2, "E:ID_INPUT_MOUSE=1").type(typed(60, seed=2))
    async with stream() as heard:
        assert await anext(heard) == Input()
        first.type(rows[:10])
        await asyncio.sleep(0.2)
        first.unplug()
        Keyboard(root, 3).type(rows[10:])
        assert await next_hop_is_that_of(rows, heard)


async def test_an_overrun_leaves_no_key_held(root):
    keyboard, rows = Keyboard(root, 0), typed(26)
    async with stream() as heard:
        await anext(heard)
        keyboard.press("KeyB", rows[0][1])
        keyboard.overrun()
        keyboard.type(rows)
        assert await next_hop_is_that_of(rows, heard)


async def test_hidden_keys_are_only_counted_and_those_before_them_are_not_lost(root):
    keyboard, rows, end = Keyboard(root, 0), typed(26), reader.Stream(root)
    async with stream(end=end) as heard:
        await anext(heard)
        keyboard.type(rows[:10])
        await asyncio.sleep(0.2)
        end.hide(True)
        await asyncio.sleep(0.2)
        keyboard.type([("KeyA", rows[9][2], rows[9][2] + 1)] * 32)
        assert await anext(heard) == Input(keys=32)
        end.hide(False)
        await asyncio.sleep(0.2)
        keyboard.type(rows[10:])
        assert await next_hop_is_that_of(rows, heard)


async def test_a_seat_has_one_stream_at_a_time(root):
    async with stream() as first, stream() as second:
        await anext(first)
        with pytest.raises(Fault, match="another guard"):
            await anext(second)
    async with stream() as third:
        assert await anext(third) == Input()


async def test_only_a_model_that_root_has_put_in_place_is_run(root):
    model = Model(SHIPPED.files | {"note.json": b"{}"}, "the daemon")
    models.keep(model, places.model_cache(0))
    async with stream(model) as heard:
        with pytest.raises(Fault, match=f"sudo install .*/etc/stillyou/models/{model.id} "):
            await anext(heard)
    models.keep(model, places.approved_models())
    async with stream(model) as heard:
        assert await anext(heard) == Input()
