"""The gateway, the links, and what operators and sites do."""

import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from rigs import until
from rigs.hands import Person
from rigs.web import INTRUDER, OWNER, Caller, Seat, unique
from stillyou.demo.phone import Walker
from stillyou.messages.events import moment
from stillyou.service.http.site_routes import weigh
from stillyou.verifiers.model import Model


def check(seat, query=""):
    return tuple(seat.admin.ok(f"GET {seat.path}/check{query}").values())


def test_updates_wait_for_a_change_and_miss_no_event(daemon, seat):
    first = seat.ok(f"GET {seat.path}/updates")
    assert seat.ok(f"GET {seat.path}/updates?cursor={first['cursor']}&wait=0.05") == first
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(seat.ok, f"GET {seat.path}/updates?cursor={first['cursor']}&wait=50")
        time.sleep(0.3)
        assert not waiting.done()
        daemon.operator.pause(seat.name, 600)
        assert waiting.result(20)["state"]["state"] == "paused"
    daemon.operator.pause(seat.name, 0)
    events = seat.enrol().alarm().ok(f"GET {seat.path}/updates?cursor={first['cursor']}")["events"]
    assert [event["type"] for event in events] == ["paused", "cleared", "enrolled", "reauth"]
    assert "differences" not in events[-1]


def test_bad_input_is_refused_without_quoting_it(daemon, seat):
    for body, status in [({"code": "hunter2"}, 400), (b"hunter2", 400), (b" " * 300_000, 413)]:
        reply = seat(f"POST {seat.path}/in/keys", body)
        assert reply.status == status
        assert "hunter2" not in reply.body["detail"] + daemon.log.read_text()


def test_a_device_fetches_the_model_that_its_state_names(seat):
    (wanted,) = seat.state["models"]
    assert Model.unpack(seat.ok(f"GET /v1/models/{wanted}"), wanted, "the daemon").id == wanted
    assert seat("GET /v1/models/0123").status == 404


def test_sensor_logger_pushes_with_the_token_of_a_phone_link(admin):
    name = admin.ok("POST /v1/devices", {"name": unique("phone"), "kind": "phone"})["device"]
    path = f"/v1/devices/{name}"
    lost, phone = (admin.follow(admin.ok(f"POST {path}/links", {"page": "phone"})["url"]) for _ in range(2))
    walk = Walker(0).message(20)
    readings = [
        {"name": app, "time": int(1.8e18 + 1e6 * t), "values": {"x": x, "y": y, "z": z}}
        for ours, app in {"accel": "totalacceleration", "gyro": "gyroscope"}.items()
        for t, x, y, z in zip(*(map(float, walk[ours][axis]) for axis in "txyz"), strict=True)
    ]
    push = {"messageId": 0, "sessionId": "a", "deviceId": "b", "payload": readings}
    refusal = lost(f"POST {path}/in/sensor-logger", push)
    assert (refusal.status, refusal.body["reason"]) == (499, "unauthorized")  # the app shows no other status's text
    phone.ok(f"POST {path}/in/sensor-logger", push)
    until(lambda: admin.ok(f"GET {path}")["progress"] > 0)


def test_only_a_single_use_link_sets_up_a_method(daemon, admin, seat):
    me = Person(1)
    samples = {"samples": [me.pin("482913") for _ in range(5)]}
    cancelled = admin.ok(f"POST {seat.path}/links", {"page": "setup"})["url"]
    link = daemon.cli("device", "link", seat.name).stdout.strip()
    assert link.startswith(f"{daemon.url.replace('127.0.0.1', 'localhost')}/setup#")
    opener = Caller(daemon.url, link.partition("#")[2])
    page = seat.follow(seat.ok(f"POST {seat.path}/links")["url"])
    assert [caller("PUT /v1/setup/pin", samples).status for caller in (seat, page, opener)] == [403] * 3
    assert Caller(daemon.url, cancelled.partition("#")[2])("POST /v1/session").status == 401
    with ThreadPoolExecutor(4) as pool:
        (won,) = [reply for reply in pool.map(opener, ["POST /v1/session"] * 4) if reply.status != 401]
    setting = Caller(daemon.url, won.body["token"])
    assert setting("PUT /v1/setup/pin", {"samples": samples["samples"][:2]}).body["reason"] == "sample_count"
    setting.ok("PUT /v1/setup/pin", samples)
    assert setting.ok("GET /v1/setup")["methods"][0] == {"method": "pin", "samples_needed": 5, "set": True}
    setting.ok("DELETE /v1/session")
    assert setting("PUT /v1/setup/pin", samples).status == 401

    seat.enrol().alarm()
    assert seat.answer("pin", me.pin("000000"), by=page).body["reason"] == "wrong_answer"
    assert seat.answer("pin", me.pin("482913"), by=page).status == 200
    assert seat.state["state"] == "trusted"
    assert '"4","8"' not in daemon.log.read_text()


def test_tabs_that_ask_at_once_all_get_a_token(admin):
    name = unique("seat")
    with ThreadPoolExecutor(6) as pool:
        seats = list(pool.map(lambda _: Seat(admin, name=name), range(6)))
    assert [seat.state["state"] for seat in seats] == ["enrolling"] * 6


@pytest.mark.parametrize(("learn", "then"), [({}, "locked"), ({"learn": True}, "trusted")])
def test_only_a_claim_after_a_second_factor_teaches_the_profile(admin, seat, learn, then):
    seat.enrol().lock()
    assert admin(f"POST {seat.path}/verified", {"learn": True}).body["reason"] == "not_verified"
    (event,) = admin.ok(f"POST {seat.path}/verified", {"second_factor": True} | learn)["events"]
    assert event["type"] == "cleared"
    assert check(seat) == ("allow", "verified")
    assert seat.type(INTRUDER, 600).state["state"] == then


def test_a_proof_does_not_claim_a_later_alarm(admin, seat):
    seat.enrol()
    admin.ok(f"POST {seat.path}/verified", {"second_factor": True})
    assert seat.alarm()(f"POST {seat.path}/in/claim", {"mine": True}).body["reason"] == "not_verified"


def test_a_thief_gains_nothing_by_silence_or_a_new_browser(admin, seat):
    assert check(seat.type(OWNER, 200)) == ("step_up", "no_recent_evidence")  # nothing to judge by yet
    seat.enrol().type(OWNER, 200)
    until(lambda: check(seat) == ("allow", "evidence"))
    time.sleep(0.2)
    assert check(seat, "?within=0.1") == ("step_up", "no_recent_evidence")
    fresh = Seat(admin, user=seat.user)
    assert fresh.state["trust"] > 0.9
    assert check(fresh) == ("step_up", "no_recent_evidence")
    assert check(fresh.alarm()) == ("step_up", "challenged")
    assert check(seat) == ("step_up", "alarm_elsewhere")
    admin.ok(f"DELETE {fresh.path}")
    assert check(fresh) == ("step_up", "unknown_device")


@pytest.mark.parametrize(
    ("trusts", "changes", "reason"),
    [
        ([0.9] * 4, {}, "evidence"),
        ([0.9] * 3, {}, "no_recent_evidence"),
        ([0.9, 0.4, 0.99, 0.9], {}, "no_recent_evidence"),  # an alarm that monitor mode ended
        ([0.9] * 4, {"state": "paused"}, "no_recent_evidence"),
        ([0.9, 0.9, 0.9, 0.6], {}, "doubt"),
        ([0.6], {"verified_at": moment(980)}, "doubt"),
        ([0.1], {"verified_at": moment(995)}, "verified"),
        ([], {"verified_at": moment(600)}, "no_recent_evidence"),
        ([], {"verified_at": moment(995), "state": "locked"}, "locked"),
    ],
)
def test_what_counts_as_evidence(trusts, changes, reason):
    device = {"state": "trusted", "trust": 0.99, "verified_at": None, "last_evidence": moment(990)} | changes
    assert weigh(SimpleNamespace(**device), [], [(990, trust) for trust in trusts], 1000, 300) == reason


def test_the_list_is_searched_and_paged_with_alarms_first(daemon, admin):
    stem = unique("fleet")
    daemon.operator.add([f"{stem}_{number}" for number in range(5)] + [f"{stem}-x"])
    Seat(admin, name=f"{stem}_z").enrol().alarm()
    page = admin.ok(f"GET /v1/devices?search={stem.upper()}_&limit=3")
    assert [device["device"][-1] for device in page["devices"]] == ["z", "0", "1"]
    assert (page["total"], page["counts"]["enrolling"], page["counts"]["challenged"]) == (6, 5, 1)
    rest = admin.ok(f"GET /v1/devices?search={stem}_&state=enrolling&offset=3")
    assert ([device["device"][-1] for device in rest["devices"]], rest["total"]) == (["3", "4"], 5)
    assert admin.ok("GET /v1/devices?search=%25")["total"] == 0
