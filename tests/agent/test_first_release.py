"""A desktop that is not upgraded keeps guarding. Its messages are a recording of the first release's real agent."""

import json
import shutil
from datetime import datetime
from typing import Literal

import msgspec

from rigs import ROOT, until
from rigs.daemon import Daemon, Device
from stillyou.agent.capture import models
from stillyou.verifiers.model import Model

FOLDER = ROOT / "tests/service/first_release"
ITS_MODEL = "acc9fc448adc02dda862c9bc557c4a80"


class Challenge(msgspec.Struct):
    id: str
    methods: tuple[str, ...]
    expires: datetime | None


class State(msgspec.Struct):
    """As that agent reads `out/state`, on which alone it acts."""

    state: Literal["enrolling", "trusted", "challenged", "locked", "paused"]
    trust: float
    progress: float
    last_evidence: datetime | None
    verified_at: datetime | None
    models: tuple[str, ...]
    challenge: Challenge | None
    enforce: bool
    seq: int
    unscorable: str | None = None
    paused_until: datetime | None = None


def test_a_stranger_is_locked_out_and_the_unlock_clears_it(tmp_path):
    *before, (_, answer), goodbye = map(json.loads, (FOLDER / "agent.jsonl").read_text().splitlines())
    Model(models.shipped().files | {"note.json": b"{}"}, "a later release").save(tmp_path / "model")
    daemon = Daemon(tmp_path, policy={"answer_within": "2s"}, models={"keys": str(tmp_path / "model")})
    daemon.state_dir.mkdir()
    shutil.copy(FOLDER / "stillyou.db", daemon.state_dir)
    with daemon:
        password = json.loads((FOLDER / "logins.json").read_text())["passwords"]["laptop"]
        daemon.devices.append(laptop := Device(daemon, "laptop", password))
        for kind, message in before:
            laptop.send(kind, message)
        laptop.wait("lock")
        locked = msgspec.convert(laptop.state, State)
        assert (locked.state, locked.enforce, "system" in locked.challenge.methods) == ("locked", True, True)

        laptop.send("answer", answer | {"challenge": locked.challenge.id})
        laptop.wait("cleared")
        assert msgspec.convert(laptop.state, State).verified_at != locked.verified_at  # or it would send no more
        laptop.send(*goodbye)
        until(lambda: not daemon.operator.unit_of_work().device("laptop").record.online)
        assert (laptop.errors, laptop.types()[-3:]) == ([], ["reauth", "lock", "cleared"])
        # It runs every model that the state names, and on Wayland has only its own.
        assert laptop.state["models"] == [ITS_MODEL]
