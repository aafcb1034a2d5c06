"""Queues, retries and expiry, with webhooks as the receivers."""

import asyncio
import sqlite3
from contextlib import closing

import pytest

from rigs.integrations import webhook
from rigs.mqtt import eventually
from rigs.receiver import Receiver
from stillyou.actions.base import AT_ONCE
from stillyou.service.errors import Problem

on_both_databases = pytest.mark.parametrize("post", ["sqlite", "postgresql"], indirect=True)


def heard(receiver, field="seq"):
    return [request.event[field] for request in receiver.accepted]


@on_both_databases
async def test_a_failing_event_holds_back_its_own_device_only(post, receiver, tmp_path):
    post.add("laptop", "desktop")
    receiver.answer = lambda request: (500 if request.event["device"] == "laptop" else 200, b"")
    async with post.running(webhook(receiver, tmp_path)):
        post.emit("laptop", "reauth", "lock")
        await eventually(lambda: len(receiver.tried) >= 3)
        post.emit("laptop", "cleared")
        post.emit("desktop", "lock")
        await eventually(lambda: receiver.accepted)
        assert {
            (r.headers["webhook-id"], r.event["type"]) for r in receiver.tried if r.event["device"] == "laptop"
        } == {(receiver.tried[0].event["id"], "reauth")}
        receiver.answer = lambda _: (204, b"")
        await eventually(lambda: not post.waiting())
    assert heard(receiver, "type") == ["lock", "reauth", "lock", "cleared"]
    assert post.count("webhook", "delivered") == 4 and post.count("webhook", "failed") >= 3


async def test_many_devices_events_arrive_once_and_in_order_through_a_flaky_receiver(post, receiver, tmp_path):
    names = [f"desk-{number}" for number in range(70)]
    post.add(*names)
    for name in names:
        post.emit(name, "reauth", "lock", "cleared")
    receiver.answer = lambda _: (503 if len(receiver.tried) % 4 == 0 else 200, b"")
    async with post.running(webhook(receiver, tmp_path, timeout="1m")):
        await eventually(lambda: len(receiver.accepted) >= 210 and not post.waiting(), 90)
    for name in names:
        assert [r.event["seq"] for r in receiver.accepted if r.event["device"] == name] == [1, 2, 3]


async def test_a_stalled_receiver_gets_few_requests_and_delays_no_other(post, receiver, tmp_path):
    names = [f"desk-{number}" for number in range(2 * AT_ONCE)]
    post.add(*names)
    with Receiver() as stalled:
        stalled.stall()
        async with post.running(webhook(stalled, tmp_path, name="stalled", timeout="1h"), webhook(receiver, tmp_path)):
            for name in names:
                post.emit(name, "lock")
            await eventually(lambda: post.waiting() == {"stalled": len(names)} and len(stalled.tried) >= AT_ONCE)
            assert (len(receiver.accepted), len(stalled.tried)) == (len(names), AT_ONCE)
    assert post.waiting() == {"stalled": len(names)}


async def test_old_and_rejected_events_give_way_to_the_next(post, receiver, tmp_path, caplog):
    post.add("laptop")
    post.emit("laptop", "reauth", age=7200)
    post.emit("laptop", "lock", "cleared")
    receiver.answer = lambda request: (410 if request.event["type"] == "lock" else 200, b"")
    async with post.running(webhook(receiver, tmp_path, expires="1h")):
        await eventually(lambda: receiver.accepted and not post.waiting())
    assert [request.event["type"] for request in receiver.tried] == ["lock", "cleared"]
    assert [post.count("webhook", outcome) for outcome in ("expired", "rejected", "delivered")] == [1, 1, 1]
    assert "expired" in caplog.text and "HTTP 410" in caplog.text


async def test_types_unenforced_events_and_differences_go_only_where_asked_for(post, receiver, tmp_path):
    post.add("laptop")
    post.add("trial", monitor=True)
    for name in ("laptop", "trial"):
        post.emit(name, "reauth", "lock", differences={"hold": (90.0, 140.0)})
    with Receiver() as curious:
        everything = webhook(curious, tmp_path, name="curious", unenforced=True, differences=True)
        async with post.running(webhook(receiver, tmp_path, events=["lock"]), everything):
            await eventually(lambda: len(curious.accepted) == 4 and not post.waiting())
    assert (heard(receiver, "device"), heard(receiver, "type")) == (["laptop"], ["lock"])
    assert b"differences" not in receiver.accepted[0].body
    assert heard(curious, "differences") == 4 * [{"hold": [90, 140]}]


async def test_only_the_leader_delivers(post, receiver, tmp_path):
    post.add("laptop")
    post.emit("laptop", "lock")
    post.leading = False
    receiver.stall()
    async with post.running(webhook(receiver, tmp_path, timeout="1h")):
        await asyncio.sleep(0.3)
        assert not receiver.tried
        post.leading = True
        await eventually(lambda: receiver.tried)
        post.leading = False
        await asyncio.sleep(0.3)
        receiver.resume()
        post.emit("laptop", "cleared")
        await asyncio.sleep(0.3)
        assert len(receiver.tried) == 1
        post.leading = True
        await eventually(lambda: 2 in heard(receiver))
    assert [request.event["seq"] for request in receiver.tried] == [1, 1, 2]


@on_both_databases
async def test_a_reload_repeats_nothing_and_keeps_a_removed_integrations_queue(post, receiver, tmp_path, caplog):
    post.add("laptop")
    post.emit("laptop", "reauth", "lock")
    receiver.stall()
    kept = webhook(receiver, tmp_path, timeout="1h")
    async with post.running(kept, kept | {"name": "removed", "url": f"{receiver.url}/removed"}) as deliveries:
        await eventually(lambda: len(receiver.tried) == 2)
        with pytest.raises(Problem, match="cannot read secret_file"):
            deliveries.configure(post.load(kept | {"secret_file": "missing"}).integrations)
        await asyncio.sleep(0.2)
        assert post.waiting() == {"webhook": 2, "removed": 2}
        deliveries.configure(post.load(kept | {"url": f"{receiver.url}/new"}).integrations)
        await eventually(lambda: "removed is not in the config; events kept for it: 2" in caplog.text)
        receiver.resume()
        await eventually(lambda: post.waiting() == {"removed": 2})
    assert sorted((r.event["seq"], r.path) for r in receiver.tried) == [(1, "/"), (1, "/removed"), (2, "/new")]
    async with post.running(kept | {"name": "removed", "url": f"{receiver.url}/back"}):
        await eventually(lambda: not post.waiting())
    assert [r.event["seq"] for r in receiver.tried if r.path == "/back"] == [1, 2]


async def test_the_queue_of_an_integration_that_stays_away_is_dropped_and_logged(post, receiver, tmp_path, caplog):
    post.add("laptop")
    post.emit("laptop", "reauth", age=90_000)
    post.emit("laptop", "lock")
    receiver.answer = lambda _: (500, b"")
    async with post.running(webhook(receiver, tmp_path, expires="7d")):
        await eventually(lambda: receiver.tried)
    async with post.running():
        await eventually(lambda: "events kept for it: 1; dropped after a day: 1" in caplog.text)
    assert post.waiting() == {"webhook": 1}


async def test_a_busy_database_loses_and_repeats_nothing(post, receiver, tmp_path):
    post.add("laptop")
    post.emit("laptop", "reauth", "lock")
    post.operator.database.be_impatient()
    receiver.stall()
    async with post.running(webhook(receiver, tmp_path, timeout="1h")):
        await eventually(lambda: receiver.tried)
        with closing(sqlite3.connect(post.operator.database.name)) as other:
            other.execute("BEGIN IMMEDIATE")
            receiver.resume()
            await eventually(lambda: post.count("webhook", "delivered"))
            await asyncio.sleep(0.4)
        await eventually(lambda: not post.waiting())
    assert heard(receiver) == [1, 2]


async def test_an_erased_devices_waiting_events_are_never_sent(post, receiver, tmp_path):
    post.add("laptop", "desktop")
    post.emit("laptop", "reauth", "lock")
    receiver.answer = lambda _: (500, b"")
    async with post.running(webhook(receiver, tmp_path)):
        await eventually(lambda: receiver.tried)
        post.operator.erase(["laptop"])
        receiver.answer = lambda request: (200 if request.event["device"] == "desktop" else 500, b"")
        post.emit("desktop", "lock")
        await eventually(lambda: receiver.accepted and not post.waiting())
    assert heard(receiver, "device") == ["desktop"]
