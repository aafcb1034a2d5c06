"""A real daemon behind a real Mosquitto, and a fleet that sends it recordings at QoS 1."""

import socket
import tempfile
import threading
import time
from contextlib import contextmanager
from itertools import count, islice
from pathlib import Path

import psutil
import recorded

from rigs.daemon import Daemon
from rigs.mosquitto import Mosquitto
from rigs.mqtt import packet, text


def names(devices):
    return [f"device-{index}" for index in range(devices)]


@contextmanager
def broker():
    with tempfile.TemporaryDirectory() as folder, Mosquitto(folder, anonymous=True) as mosquitto:
        yield mosquitto


@contextmanager
def serving(devices, **sections):
    """Yields a daemon that knows these devices. In monitor mode an alarm ends by itself, so all input is scored."""
    with tempfile.TemporaryDirectory() as folder:
        daemon = Daemon(Path(folder), **{"log_level": "warning", "policy": {"monitor": True}} | sections)
        daemon.operator.add(devices)
        started = time.monotonic()
        daemon.start()
        daemon.ready_seconds = time.monotonic() - started
        try:
            yield daemon
        finally:
            daemon.kill()


class Fleet:
    """Publishes one message of each device in turn, over one connection, to the process `pid`."""

    def __init__(self, port, pid, devices, kind, login=()):
        self._socket = socket.create_connection(("127.0.0.1", port))
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._socket.sendall(
            packet(0x10, text("MQTT") + bytes([4, 0xC2 if login else 2, 0, 0]) + b"".join(map(text, ["", *login])))
        )
        threading.Thread(target=lambda: any(not self._socket.recv(65536) for _ in count()), daemon=True).start()
        self.process, self.devices, self.kind, self.sent = psutil.Process(pid), devices, kind, 0
        self._packets = self._stream([text(f"stillyou/{name}/in/{kind}") for name in devices], recorded.people(kind))

    def _stream(self, topics, people):
        for turn in count():
            for index, topic in enumerate(topics):
                messages, self.sent = people[index % len(people)], self.sent + 1
                yield packet(0x32, topic + (1 + self.sent % 65535).to_bytes(2) + messages[turn % len(messages)])

    def send(self, messages):
        self._socket.sendall(b"".join(islice(self._packets, messages)))

    def enrol(self):
        self.bursts(min(1000, 2 * len(self.devices)), recorded.ENROLLING[self.kind] * len(self.devices))

    def bursts(self, size, messages):
        """The process's µs of CPU for a message, when each burst comes as soon as the last is dealt with."""
        before = self.rest()
        for _ in range(messages // size):
            self.send(size)
            after = self.rest()
        return 1e6 * (after - before) / (messages // size * size)

    def evenly(self, rate, messages):
        """The same at an even rate."""
        before = self.rest()
        for _ in self.steady(rate, messages):
            pass
        return 1e6 * (self.rest() - before) / messages

    def steady(self, rate, messages):
        """Yields the time since the start after each message."""
        started = time.monotonic()
        for index in range(messages):
            time.sleep(max(0.0, started + index / rate - time.monotonic()))
            self.send(1)
            yield index / rate

    def rest(self):
        """Wait until the process has nothing to do, and return its seconds of CPU."""
        last, calm = -1.0, 0
        while calm < 4:
            time.sleep(0.03)
            used = time.clock_gettime(~self.process.pid << 3 | 2)  # Linux's CPU clock of that process
            calm = calm + 1 if used - last < 0.001 and self.process.status() == psutil.STATUS_SLEEPING else 0
            last = used
        return last

    @property
    def megabytes(self):
        return self.process.memory_info().rss / 1e6
