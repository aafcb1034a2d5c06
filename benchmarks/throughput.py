"""The daemon's cost through Mosquitto, beside a plain daemon and the floors. Arguments choose among the parts."""

import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import psutil
import rig

import stillyou
from rigs import until
from rigs.cluster import Nats, postgresql
from rigs.daemon import Device
from stillyou.demo.typist import Typist

# kind -> messages in a burst (fewer than the daemon would shed), and what it is compared with
KINDS = {
    "keys": (5000, ["plain", "keys"]),
    "rhythm": (5000, ["receive"]),
    "motion": (2500, ["motion"]),
    "sensor-logger": (1000, ["motion"]),
}


def baseline(mosquitto, role, kind, at_once):
    command = [sys.executable, Path(__file__).with_name("plain.py"), role, str(mosquitto.port)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        load = rig.Load(mosquitto.port, [f"device-{index}" for index in range(1000)], kind)
        load.cost(process.pid, at_once, at_once)
        cost = load.cost(process.pid, 4 * at_once, at_once)
        process.kill()
    return cost


def daemon_cost(mosquitto, kind, devices, turns):
    """µs a message, once each device is in memory with a full window."""
    at_once = KINDS[kind][0]
    with rig.fleet(devices, kind, broker=mosquitto.config) as (daemon, names):
        load, idle = rig.Load(mosquitto.port, names, kind), rig.megabytes(daemon)
        load.cost(daemon.process.pid, 5 * devices, at_once)
        cost = load.cost(daemon.process.pid, turns * devices, at_once)
        assert daemon.metric("stillyou_messages_total", outcome="accepted") == (5 + turns) * devices
        assert not daemon.metric("stillyou_events_total")
        return cost, idle, (rig.megabytes(daemon) - idle) * 1000 / devices, daemon.ready_seconds


def compare(mosquitto, kind):
    at_once, roles = KINDS[kind]
    cost, _, each, _ = daemon_cost(mosquitto, kind, 1000, 35 if at_once == 5000 else 15)
    print(f"{kind}: {each:.0f} kB a device in use")
    for role in roles:
        other = baseline(mosquitto, role, kind, at_once)
        print(f"{kind}: {cost:.0f} µs a message; {role}: {other:.0f} µs; ratio {cost / other:.2f}", flush=True)


def scale(mosquitto):
    (few, *_), (many, idle, each, ready) = (daemon_cost(mosquitto, "keys", count, 35) for count in (1000, 10_000))
    print(f"1,000 devices: {few:.0f} µs; 10,000: {many:.0f} µs; ratio {many / few:.2f}")
    print(f"with 10,000 devices: ready in {ready:.1f} s; {idle:.0f} MB idle; {each:.0f} kB a device in use", flush=True)


def until_locked():
    """An intruder's messages, up to the one that locks."""
    engine, typist, messages = stillyou.Engine(), Typist(1), []
    rig.give_profile(engine.add_device("victim"))
    while engine.state("victim").state != "locked":
        messages.append(typist.message(25))
        engine.feed("victim", "keys", messages[-1], now=time.time())
    return messages


def latency(mosquitto):
    """From the message that decides a lock to the event at a subscriber, at half of the daemon's capacity."""
    with rig.fleet(1200, broker=mosquitto.config) as (daemon, names):
        load = rig.Load(mosquitto.port, names[:1000], "keys")
        load.cost(daemon.process.pid, 5000, 5000)
        rate = 0.5e6 / load.cost(daemon.process.pid, 20_000, 5000)
        watcher, sent, heard = Device(daemon, "watcher", ""), {}, {}

        def send(name, message):
            watcher.client.publish(f"stillyou/{name}/in/keys", rig.as_bytes(message))

        def hear(client, _, message):
            if b'"type":"lock"' in message.payload:
                heard[message.topic.split("/")[1]] = time.monotonic()

        watcher.client.on_message = hear
        watcher.client.subscribe("stillyou/+/out/event", 1)
        victims, (*leading, deciding) = names[1000:], until_locked()
        for name in victims:
            for message in leading:
                send(name, message)
        for index, name in enumerate(names[:1000]):  # so that their hops and windows are out of step
            send(name, Typist(0, 99).message(index % 384))
        rig.rest(psutil.Process(daemon.process.pid))
        for elapsed in load.steady(rate, 22):
            if len(sent) < min(len(victims), 10 * (elapsed - 1)):
                sent[name := victims[len(sent)]] = time.monotonic()
                send(name, deciding)
        until(lambda: len(heard) == len(sent))
        watcher.close()
        p50, p99 = 1000 * np.percentile([heard[name] - sent[name] for name in sent], [50, 99])
        print(f"to lock at {rate:.0f} messages a second: median {p50:.0f} ms, p99 {p99:.0f} ms", flush=True)


def worker(_):
    """One worker that serves all partitions, on NATS and PostgreSQL."""
    with (
        tempfile.TemporaryDirectory() as folder,
        Nats(folder) as nats,
        postgresql() as database,
        rig.fleet(1000, database=database, **nats.sections) as (daemon, names),
    ):
        login = daemon.operator.config.broker.login()
        load = rig.Load(nats.mqtt_port, names, "keys", (login.username, login.password))
        load.cost(daemon.process.pid, 5000, 5000)
        cost = load.cost(daemon.process.pid, 35_000, 5000)
        assert daemon.metric("stillyou_messages_total", outcome="accepted") == 40_000
    print(f"keys on a cluster's worker: {cost:.0f} µs a message", flush=True)


PARTS = {kind: partial(compare, kind=kind) for kind in KINDS} | {
    part.__name__: part for part in (scale, latency, worker)
}

if __name__ == "__main__":
    with rig.broker() as mosquitto:
        for part in sys.argv[1:] or PARTS:
            PARTS[part](mosquitto)
