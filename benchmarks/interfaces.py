"""The library, the commands and start-up, each on a small and a large input."""

import csv
import tempfile
import time
from pathlib import Path

import stillyou
from rigs.daemon import Daemon, cli
from stillyou.demo.typist import Typist


def seconds(work, *arguments):
    started = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - started


def feed(size):
    engine, typist = stillyou.Engine(), Typist(0)
    engine.feed("laptop", "keys", typist.message(1500), now=1e9)
    messages = [typist.message(size) for _ in range(25_000 // size)]
    taken = seconds(lambda: [engine.feed("laptop", "keys", message, now=1e9 + 600) for message in messages])
    return f"{1e6 * taken / len(messages):.0f} µs a call, {1e6 * taken / 25_000:.1f} µs a key"


def recording(path, people, keys):
    with path.open("w") as file:
        table = csv.writer(file)
        table.writerow(["subject", "code", "down", "up"])
        for person in range(people):
            table.writerows((person, *row) for row in zip(*Typist(person).message(keys).values(), strict=True))
    return path


with tempfile.TemporaryDirectory() as name:
    folder = Path(name)
    for size in (5, 25, 2500):
        print(f"Engine.feed, {size} keys: {feed(size)}")
    for keys in (2000, 200_000):
        print(f"replay, {keys:,} keys: {seconds(cli, 'replay', recording(folder / 'one.csv', 1, keys)):.1f} s")
    for people in (12, 120):
        taken = seconds(cli, "evaluate", recording(folder / "many.csv", people, 2500), "--out", folder / "report.html")
        print(f"evaluate, {people} people of 2,500 keys: {taken:.1f} s")
    for count in (1, 10_000):
        daemon = Daemon(folder / str(count))
        adding = seconds(daemon.cli, "device", "add", *(f"device-{index}" for index in range(count)))
        listing, starting = seconds(daemon.cli, "device", "list"), seconds(daemon.start)
        print(f"{count:,} devices: add {adding:.1f} s, list {listing:.1f} s, serve {starting:.1f} s")
        daemon.kill()
