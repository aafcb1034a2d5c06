"""People who are imported, and laptops that have joined."""

import csv
import io

from rigs.web import Caller
from stillyou import joining
from stillyou.demo.typist import Typist
from stillyou.service.people import directory, roster

STAFF = """name,email,group
Jo Smith,j.smith@example.org,Finance
Al Brown,al@example.org,Ward 3
Bo Green,bo@example.org,Ward 3
"""


def import_people(operator, text=STAFF):
    """The new people's codes, by user."""
    imported = directory.import_people(operator, roster.read(text.encode()), 3600)
    return {each.user: each.code for each in imported.invitations}


def table(text):
    return list(csv.DictReader(io.StringIO(text)))


class Laptop(Caller):
    """It speaks through the HTTP gateway, with the password that joining gave it."""

    def __init__(self, daemon, code, machine="laptop", login=None):
        self.joined = joining.join(daemon.url, code, machine=machine, login=login, shared=bool(login))
        self.name, self.user, self._sittings = self.joined.device, self.joined.user, 0
        self.path = f"/v1/devices/{self.name}"
        super().__init__(daemon.url, login=(self.name, self.joined.password))

    @property
    def state(self):
        return self.ok(f"GET {self.path}/updates")["state"]

    def type(self, style, keys, until=None, at_once=25):
        self._sittings += 1
        typist = Typist(style, self._sittings)
        for _ in range(keys // at_once):
            self.ok(f"POST {self.path}/in/keys", typist.message(at_once))
            if until and self.state["state"] == until:
                return self
        assert not until, self.state
        return self

    def enrol(self):
        return self.type(0, 2000, until="trusted", at_once=200)
