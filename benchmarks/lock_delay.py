"""How late a lock comes while the store is busy with something else: from an intruder's message to the event."""

import signal
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from itertools import count
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from rigs import until
from rigs.daemon import STILLYOU, Daemon
from stillyou.demo.typist import Typist
from stillyou.messages.wire import as_bytes
from stillyou.service.store.database import FILE

RESTORED, STORED, OLD_EVENTS = 15_000, 100_000, 1_000_000
sittings = count()


def delay(device):
    """The owner then unlocks, for the next round."""
    message, locks = as_bytes(Typist(1, next(sittings)).message(300)), device.types().count("lock")
    sent = time.monotonic()
    device.client.publish(f"stillyou/{device.name}/in/keys", message)
    while device.types().count("lock") == locks:
        time.sleep(0.001)
    heard = time.monotonic()
    assert device.events[-1]["reason"] != "no_answer"
    device.send("answer", {"method": "system", "challenge": device.events[-1]["challenge"]["id"]})
    device.wait("cleared")
    return heard - sent


def report(name, device, goes_on):
    delays = [delay(device)]
    while goes_on():
        time.sleep(0.1)
        delays.append(delay(device))
    print(
        f"{name}: {len(delays)} locks, median {statistics.median(delays):.3f} s, worst {max(delays):.3f} s", flush=True
    )


def for_seconds(seconds):
    ends = time.monotonic() + seconds
    return lambda: time.monotonic() < ends


def beside_command(name, daemon, device, *arguments):
    with subprocess.Popen([*STILLYOU, *arguments, "--config", daemon.config_file], stdout=subprocess.DEVNULL) as run:
        report(name, device, lambda: run.poll() is None)
        until(lambda: not daemon.metric("stillyou_unsaved"))
        report("  and just after it", device, for_seconds(3))
    assert run.returncode == 0


def sql(daemon, *statements):
    with closing(sqlite3.connect(daemon.state_dir / FILE, timeout=60)) as connection, connection:
        for statement in statements:
            connection.execute(statement)


def main(folder):
    source = Daemon(folder / "source")
    source.operator.add([f"desk-{index}" for index in range(RESTORED)])
    source.cli("key", "export", key := folder / "key")
    source.cli("backup", backup := folder / "backup")
    with Daemon(folder / "served", log_level="error") as daemon:
        laptop = daemon.device("laptop", kind="agent")
        laptop.send("keys", Typist(0).message(1000))
        laptop.wait("enrolled")
        report("nothing else", laptop, for_seconds(3))
        with closing(sqlite3.connect(daemon.state_dir / FILE)) as other:
            other.execute("BEGIN IMMEDIATE")
            report("another program holds the database", laptop, for_seconds(3))
        beside_command(f"restoring {RESTORED:,} devices", daemon, laptop, "restore", backup, "--key", key)

        numbers = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {})"
        columns = "user, uid, secret, added, version, revision, state, status, record, models, templates"
        copies = f"SELECT 'copy-' || i, {columns.replace('user', 'i', 1)} FROM n, devices WHERE name = 'desk-0'"
        sql(daemon, f"{numbers.format(STORED - RESTORED)} INSERT INTO devices (name, {columns}) {copies}")
        beside_command(f"erasing one of {STORED:,} devices", daemon, laptop, "device", "erase", "desk-1")

        old = f"SELECT 'old-' || (i % 1000), i, {time.time() - 10 * 86_400}, 'lock', zeroblob(300) FROM n"
        sql(daemon, f"{numbers.format(OLD_EVENTS)} INSERT INTO events (device, seq, time, type, body) {old}")
        daemon.config["keep_events"] = "1d"
        daemon.write_config()
        daemon.process.send_signal(signal.SIGHUP)
        report(f"deleting {OLD_EVENTS:,} old events", laptop, for_seconds(10))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
