"""Motion for tests: real recordings, and the same samples as other phones would send them."""

from functools import cache

import numpy as np
import pandas as pd

import stillyou
from rigs import shared
from stillyou.demo.phone import Walker
from stillyou.lab.recordings import payloads
from stillyou.messages.motion import Motion
from stillyou.messages.wire import decode

EPOCH_MS = 1_760_000_000_000


@cache
def _table(name):
    return pd.read_parquet(shared(f"data/motion/{name}.parquet"))


def recording(name, person, run=0):
    rows = _table(name).query(f"subject == {person}")
    return rows[rows.session == rows.session.unique()[run]].sort_values("t", kind="stable")


def sent(rows, seconds=5):
    return [message.payload for message in payloads.motion(rows, seconds)]


def walk(seconds, style=0):
    """One payload whose columns are arrays."""
    message = Walker(style).message(seconds)
    return {name: {axis: np.array(column, float) for axis, column in axes.items()} for name, axes in message.items()}


def edited(payload, change, sensors=("accel", "gyro"), axes="txyz"):
    return {
        name: {axis: change(column) if name in sensors and axis in axes else column for axis, column in columns.items()}
        for name, columns in payload.items()
    }


def pieces(payload, rows):
    starts = range(0, len(payload["accel"]["t"]), rows)
    return [edited(payload, lambda column, start=start: column[start : start + rows]) for start in starts]


def from_the_app(payload, platform):
    """As Sensor Logger sends it. iOS has no total acceleration, and the other sign."""
    t = payload["accel"]["t"]
    accel, gyro = (np.array([payload[name][axis] for axis in "xyz"]) for name in ("accel", "gyro"))
    gravity = np.array([9.8, 0, 0])[:, None] + 0.2 * np.sin(t / 700)
    sensors = {
        "android": {"accelerometer": accel - gravity, "gravity": gravity, "totalacceleration": accel},
        "android without total": {"accelerometer": accel - gravity, "gravity": gravity},
        "ios": {"accelerometer": gravity - accel, "gravity": -gravity},
        "ios uncalibrated": {"accelerometer": gravity - accel, "accelerometeruncalibrated": -accel / 9.80665},
        "no gravity": {"accelerometer": accel - gravity},
    }[platform] | {"gyroscope": gyro}
    readings = [
        {"name": name, "time": round(EPOCH_MS + time) * 10**6, "values": dict(zip("xyz", values, strict=True))}
        for name, rows in sensors.items()
        for time, values in zip(t.tolist(), rows.T.tolist(), strict=True)
    ]
    readings += [{"name": "network", "time": EPOCH_MS * 10**6, "values": {"type": "wifi", "isConnected": True}}]
    return {"messageId": int(t[0]), "sessionId": "session", "deviceId": "device", "payload": readings}


def new_cutter():
    return stillyou.verifier("motion").signal.cutter()


def hops(messages, shape=Motion):
    """Cut and assessed."""
    cutter = new_cutter()
    found = [hop for message in messages for hop in cutter.cut(decode(message, shape))]
    stillyou.verifier("motion").signal.assess(found)
    return found


class Phone:
    """One engine with one phone, on a clock that follows the samples."""

    def __init__(self):
        self.engine, self.now = stillyou.Engine(), 1.8e9

    def send(self, messages, pause=600):
        """Returns the types of the events."""
        self.now += pause
        events = []
        for message in messages:
            self.now += (message["accel"]["t"][-1] - message["accel"]["t"][0]) / 1000
            events += self.engine.feed("phone", "motion", message, now=self.now)
        return [event.type for event in events]

    def teach(self):
        self.engine.teach("phone", now=self.now)

    @property
    def state(self):
        return self.engine.state("phone")
