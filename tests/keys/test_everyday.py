"""The shipped model on real people: odd keyboards, fragments, and what the first release learned."""

import sqlite3
from contextlib import closing
from itertools import cycle, pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import stillyou
from rigs import shared
from stillyou.demo.typist import Typist
from stillyou.verifiers.keys import load
from stillyou.verifiers.model import Model
from stillyou.verifiers.signals import SIGNALS

FIRST_MODEL = "acc9fc448adc02dda862c9bc557c4a80"


def rows_of(table):
    return table[["code", "down", "up"]].to_numpy(float, na_value=np.nan)


@pytest.fixture(scope="module")
def people():
    """Four sessions each of the people on whom no constant was chosen."""
    everyone = pd.read_parquet(shared("data/keys/villani.parquet")).groupby("subject")
    return [[rows_of(rows) for _, rows in person.groupby("day")][:4] for _, person in list(everyone)[1::2]]


def alarmed(enrolment, tested):
    return "reauth" in outcome(enrolment, tested)


def outcome(enrolment, tested):
    engine = stillyou.Engine()
    for day, rows in enumerate([*enrolment, tested]):
        code, down, up = rows.T.tolist()
        keys = {"code": [int(each) for each in code], "down": down, "up": [up if up == up else None for up in up]}
        events = engine.feed("desk", "keys", keys, now=1e9 + 86_400 * day)
        engine.reauthenticated("desk", now=1e9 + 86_400 * day + 60)
    return [event.type for event in events]


def dual_role(codes):
    def change(rows):
        rows, free = rows.copy(), -np.inf
        for row in rows:
            code, down, up = row
            if code in codes and up - down < 200:
                row[1] = row[2] = free = max(up, free)
            else:
                row[1:] = max(down, free), max(up, free)
        return rows

    return change


@pytest.mark.parametrize("codes", [b" ", b"ASDFJKL\xba"], ids=["Space", "home row"])
def test_dual_role_keys_hide_no_intruder(people, codes):
    changed = [[dual_role(list(codes))(rows) for rows in sessions] for sessions in people]
    assert sum(alarmed(owner[:3], other[3]) for owner, other in pairwise(changed)) >= 23
    assert sum(alarmed(owner[:3], owner[3]) for owner in changed) <= 3


def test_most_intruders_are_caught_in_short_commands(people):
    def in_a_shell(rows):
        """Their own times, with other keys and a pause after each line."""
        text = cycle(b"LS\rCD ETC\rCAT PASSWD\rWHOAMI\rSUDO SU\rGIT PULL\rSSH BACKUP\r")
        rows = rows[rows[:, 0] != 16]
        codes = np.array([next(text) for _ in rows])
        waited = 4000 * np.roll(codes == 13, 1).cumsum()
        return np.column_stack([codes, rows[:, 1] + waited, rows[:, 2] + waited])

    pairs = pairwise(people)
    assert sum(alarmed(owner[:3], in_a_shell(other[3])) for owner, other in pairs) >= 19


def test_one_overwhelming_hop_locks_more_intruders_out_within_a_sentence(people, monkeypatch):
    def locked():
        return sum("lock" in outcome(owner[:3], other[3][:80]) for owner, other in pairwise(people))

    by_one = locked()
    monkeypatch.setitem(SIGNALS, "keys", SIGNALS["keys"]._replace(fewest_to_lock=2))
    assert by_one > locked()


def test_searches_and_forms_bother_few_owners():
    everyone = pd.read_parquet(shared("data/keys/bbmas.parquet")).groupby("subject")
    people = [rows_of(person) for _, person in list(everyone)[1::4]]
    assert sum(alarmed([own[:1500]], own[1500:]) for own in people) <= 6
    assert sum(alarmed([own[:1500]], other[1500:2000]) for own, other in pairwise(people)) >= 12


def test_the_first_releases_model_scores_as_it_did():
    store = Path(__file__).parents[1] / "service/first_release/stillyou.db"
    with closing(sqlite3.connect(f"file:{store}?immutable=1", uri=True)) as database:
        (packed,) = database.execute("select packed from models where id = ?", [FIRST_MODEL]).fetchone()
    verifier = load(Model.unpack(packed, FIRST_MODEL, "the store"))
    profile = verifier.enroll(verifier.encode([Typist(0).message(800)]))
    ratios = verifier.score(profile, verifier.encode([Typist(style, 1).message(100) for style in (0, 1, 2)]))
    assert ratios == pytest.approx([9.611, -7.003, -6.527], abs=0.01)
