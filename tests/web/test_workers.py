"""HTTP in a cluster, where the worker that is asked may not be the one that holds the device."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from rigs import until
from rigs.cluster import Cluster
from rigs.hands import Person
from rigs.web import OWNER, Caller, Seat, operator


def test_a_whole_round_works_through_either_worker(tmp_path):
    with ExitStack() as stack:
        workers = Cluster(stack, tmp_path).workers
        token, me = operator(workers[0]).token, Person(1)
        admins = [Caller(worker.url, token) for worker in workers]
        seat = Seat(admins[0]).set_up("pin", [me.pin("482913") for _ in range(5)]).enrol()

        def from_both(path=""):
            return [admin.ok(f"GET {seat.path}{path}") for admin in admins]

        def decide(reason):
            until(lambda: [check["reason"] for check in from_both("/check")] == [reason] * 2)

        seat.type(OWNER, 200)
        decide("evidence")
        for here, there in (admins, admins[::-1]):  # one of the two is not the device's worker
            seat.url = here.url
            assert seat(f"POST {seat.path}/in/keys", {"code": 1}).body["reason"] == "malformed"
            before = len(from_both()[0]["timeline"])
            seat.type(OWNER, 200)
            mine, other = (page["timeline"] for page in from_both())
            assert mine == other
            assert len(mine) > before

            there.ok(f"POST {seat.path}/clear", {"learn": False})  # so that the intruder is not learned
            seat.alarm()
            decide("challenged")
            assert seat.answer("pin", me.pin("000000")).body["reason"] == "wrong_answer"
            cursor = seat.ok(f"GET {seat.path}/updates")["cursor"]
            with ThreadPoolExecutor() as pool:
                waiting = pool.submit(Caller(there.url, seat.token).ok, f"GET {seat.path}/updates?cursor={cursor}")
                assert seat.answer("pin", me.pin("482913")).status == 200
                assert waiting.result()["cursor"] != cursor
            decide("verified")
