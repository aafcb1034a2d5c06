"""A real daemon with an enrolled fleet behind a real Mosquitto, and simulated input that is cheap to send."""

import base64
import socket
import tempfile
import time
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import psutil
from msgspec import structs

import stillyou
from rigs.daemon import Daemon
from rigs.mosquitto import Mosquitto
from rigs.mqtt import packet, text
from stillyou.decision.models import Models
from stillyou.decision.records import new_id
from stillyou.demo.phone import Walker
from stillyou.demo.typist import Typist
from stillyou.messages.keys import Keys
from stillyou.messages.motion import GRAVITY
from stillyou.messages.wire import as_bytes, decode
from stillyou.verifiers.signals import SIGNAL_OF

SITTINGS = 8  # so that neighbouring devices send different messages
HOP_SECONDS = 2.56


def keys(sitting):
    typist = Typist(0, 1 + sitting)
    while True:
        yield typist.message(25)


def rhythm(sitting):
    signal = Models().current("keys")
    cutter = signal.cutter()
    for message in keys(sitting):
        for hop in cutter.cut(decode(message, Keys)):
            signal.assess([hop])
            embeddings = {signal.model.id: base64.b64encode(signal.embed([hop]).astype("<f2")).decode()}
            summary = {trait: round(float(value), 2) for trait, value in zip(signal.traits, hop.summary, strict=True)}
            yield {"hops": [{"embeddings": embeddings, "keys": hop.size, "weight": hop.weight, "summary": summary}]}


def motion(sitting):
    walker = Walker(0)
    walker.message(600 + 7 * sitting)
    while True:
        yield walker.message(HOP_SECONDS)


def sensor_logger(sitting):
    """The app's rows: one for each sensor and instant."""
    for index, message in enumerate(motion(sitting)):
        rows = [
            {"name": name, "time": (1_800_000_000_000 + t) * 10**6, "values": {"x": x - gravity, "y": y, "z": z}}
            for name, sensor, gravity in (("accelerometer", "accel", GRAVITY), ("gyroscope", "gyro", 0))
            for t, x, y, z in zip(*message[sensor].values(), strict=True)
        ]
        still = {"name": "gravity", "values": {"x": GRAVITY, "y": 0, "z": 0}}
        rows += [still | {"time": row["time"]} for row in rows if row["name"] == "gyroscope"]
        yield {"messageId": index, "sessionId": str(sitting), "deviceId": "phone", "payload": rows}


SOURCES = {"keys": keys, "rhythm": rhythm, "motion": motion, "sensor-logger": sensor_logger}


@cache
def templates():
    engine = stillyou.Engine()
    engine.teach("owner", now=time.time())
    engine.feed("owner", "keys", Typist(0).message(1500), now=time.time())
    walker = Walker(0)
    for _ in range(40):
        engine.feed("owner", "motion", walker.message(10), now=time.time())
    return [structs.replace(template, lapses=None) for template in engine.templates("owner") if template.complete]


def give_profile(device, kind="keys"):
    fitting = (template for template in templates() if template.signal == SIGNAL_OF[kind])
    device.templates = [structs.replace(template, id=new_id(), device=device.name) for template in fitting]
    device.record.state = "trusted"


def enrol(operator, count, kind):
    """Each device has its own user, with a copy of one simulated owner's profile."""
    names = [login.device for login in operator.add([f"device-{index}" for index in range(count)])]
    work = operator.unit_of_work()
    for device in map(work.device, names):
        give_profile(device, kind)
    work.commit(list(work.core.devices.values()))
    return names


@contextmanager
def broker():
    with tempfile.TemporaryDirectory() as folder, Mosquitto(folder, anonymous=True) as mosquitto:
        yield mosquitto


@contextmanager
def fleet(count, kind="keys", **sections):
    """Yields the daemon, with the seconds that it took to get ready, and its devices' names."""
    with tempfile.TemporaryDirectory() as folder:
        daemon = Daemon(Path(folder), log_level="warning", **sections)
        names, started = enrol(daemon.operator, count, kind), time.monotonic()
        daemon.start()
        daemon.ready_seconds = time.monotonic() - started
        try:
            yield daemon, names
        finally:
            daemon.kill()


class Load:
    """Publishes one message of each device in turn, over one connection."""

    def __init__(self, port, names, kind, login=()):
        self._socket = socket.create_connection(("127.0.0.1", port))
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._socket.sendall(
            packet(0x10, text("MQTT") + bytes([4, 0xC2 if login else 2, 0, 0]) + b"".join(map(text, ["", *login])))
        )
        self._socket.recv(4)
        self._packets = self._stream([text(f"stillyou/{name}/in/{kind}") for name in names], SOURCES[kind])

    @staticmethod
    def _stream(topics, source):
        for messages in zip(*map(source, range(SITTINGS)), strict=True):
            payloads = [as_bytes(message) for message in messages]
            for index, topic in enumerate(topics):
                yield packet(0x30, topic + payloads[index % SITTINGS])

    def send(self, count):
        self._socket.sendall(b"".join(next(self._packets) for _ in range(count)))

    def cost(self, pid, count, at_once):
        """The process's µs of CPU for a message, under bursts of `at_once` that keep it fully busy."""
        process = psutil.Process(pid)
        before = rest(process)
        for _ in range(count // at_once):
            self.send(at_once)
            after = rest(process)
        return 1e6 * (after - before) / (count // at_once * at_once)

    def steady(self, rate, seconds):
        """Yields every few milliseconds while it sends at an even rate."""
        started, sent = time.monotonic(), 0
        while (elapsed := time.monotonic() - started) < seconds:
            self.send(due := int(rate * elapsed) - sent)
            sent += due
            yield elapsed
            time.sleep(0.002)


def rest(process):
    """Wait until the process has nothing to do, and return its seconds of CPU."""
    last, calm = -1.0, 0
    while calm < 3:
        time.sleep(0.03)
        used = sum(process.cpu_times()[:2])
        calm = calm + 1 if used == last and process.status() == psutil.STATUS_SLEEPING else 0
        last = used
    return last


def megabytes(daemon):
    return psutil.Process(daemon.process.pid).memory_info().rss / 1e6
