"""Real recordings as the messages of a fleet: for each kind of input, one list of payloads for each person."""

import base64
from functools import cache

import pandas as pd

from rigs import SHARED
from stillyou.decision.models import Models
from stillyou.lab.recordings import payloads
from stillyou.messages.keys import Keys
from stillyou.messages.motion import GRAVITY
from stillyou.messages.wire import as_bytes, decode

PEOPLE = 200
WALKS = ["walking", "upstairs", "downstairs"]


def table(name):
    return pd.read_parquet(SHARED / "data" / f"{name}.parquet")


def keys():
    """The longest essays, 25 presses at a time."""
    essays = table("keys/klicke")
    longest = essays[essays.subject.isin(essays.subject.value_counts().index[:PEOPLE])]
    return [[each.payload for each in payloads.keys(rows[:6000], 25)] for _, rows in longest.groupby("subject")]


def rhythm():
    """The same essays, a hop at a time, as a desktop embeds them."""
    signal, people = Models().current("keys"), []
    for messages in keys()[::5]:
        cutter = signal.cutter()
        signal.assess(hops := [hop for message in messages for hop in cutter.cut(decode(message, Keys))])
        hops = [hop for hop in hops if hop.weight]
        sent = (
            {
                "embeddings": {signal.model.id: base64.b64encode(embedding.astype("<f2")).decode()},
                "keys": hop.size,
                "weight": round(hop.weight, 2),
                "summary": {trait: round(value, 2) for trait, value in zip(signal.traits, hop.summary, strict=True)},
            }
            for hop, embedding in zip(hops, signal.embed(hops), strict=True)
        )
        people.append([{"hops": [hop]} for hop in sent])
    return people


def motion():
    """Walking with a phone in the pocket, 2.56 s at a time."""
    walks, people = table("motion/motionsense"), []
    for _, person in walks.groupby("subject"):
        rows = pd.concat(person[person.activity == walk] for walk in WALKS)
        rows = rows.assign(t=range(0, 20 * len(rows), 20)).astype(dict.fromkeys(rows.columns[4:], float)).round(3)
        people.append([each.payload for each in payloads.motion(rows, 2.56)])
    return people


def sensor_logger():
    """The same in the app's rows: one for each sensor and instant."""

    def rows(message):
        for t, *axes in zip(*message["accel"].values(), *list(message["gyro"].values())[1:], strict=True):
            moved, turned = (round(axes[0] - GRAVITY, 3), *axes[1:3]), axes[3:]
            for name, values in {"accelerometer": moved, "gravity": (GRAVITY, 0, 0), "gyroscope": turned}.items():
                yield {"name": name, "time": int(1.8e12 + t) * 10**6, "values": dict(zip("xyz", values, strict=True))}

    return [[{"messageId": at, "payload": list(rows(each))} for at, each in enumerate(its)] for its in motion()]


def pointer():
    """Office work, five seconds of use at a time."""
    work = table("pointer/balabit").groupby("subject")
    people = (
        [m.payload for _, day in rows[:100_000].groupby("day") for m in payloads.pointer(day, 5)] for _, rows in work
    )
    return list(people)


SOURCES = {"keys": keys, "rhythm": rhythm, "motion": motion, "sensor-logger": sensor_logger, "pointer": pointer}
ENROLLING = {"keys": 80, "rhythm": 70, "motion": 60, "sensor-logger": 60, "pointer": 130}  # messages


@cache
def people(kind):
    return [[as_bytes(payload) for payload in messages] for messages in SOURCES[kind]()]
