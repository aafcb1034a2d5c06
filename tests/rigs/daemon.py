"""A real `stillyou serve` in a folder of its own, and devices that talk to it through paho.

with Daemon(tmp_path, policy={"answer_within": "2s"}) as daemon:   # keywords are sections of the config
    laptop = daemon.device("laptop", "--kind", "agent")            # registered, connected and subscribed
    laptop.send("keys", payload)
    laptop.wait("reauth")["challenge"]["id"]                       # the next event of that type
    laptop.events, laptop.errors, laptop.state, laptop.types()
    daemon.settle()                                                # all that was sent has been handled
    daemon.cli("device", "clear", "laptop"); daemon.operator; daemon.get("/readyz"); daemon.metric(...)
    daemon.kill(); daemon.start()

`Daemon(tmp_path, broker=Mosquitto(...).config)` uses that broker.
"""

import json
import os
import subprocess
import sys
import time
import urllib.error
import urllib.request
from functools import cached_property
from pathlib import Path

import paho.mqtt.client as paho
import yaml
from prometheus_client.parser import text_string_to_metric_families

from rigs import free_port, until
from stillyou.demo.typist import Typist
from stillyou.messages.wire import as_bytes
from stillyou.service import config
from stillyou.service.operator import Operator

STILLYOU = [sys.executable, "-m", "stillyou"]


def cli(*arguments, check=True, **options):
    done = subprocess.run([*STILLYOU, *map(str, arguments)], capture_output=True, text=True, **options)
    assert not check or done.returncode == 0, done.stderr
    return done


def enrolled(daemon, name="laptop"):
    device = daemon.device(name, kind="agent")
    device.send("keys", Typist(0).message(1000))
    device.wait("enrolled")
    return device


class Daemon:
    def __init__(self, folder, *, env=None, **sections):
        self.folder, self.env = Path(folder), os.environ | (env or {})
        self.folder.mkdir(exist_ok=True)
        self.state_dir, self.config_file, self.log = (self.folder / name for name in ("state", "config.yaml", "log"))
        self.config = {"state_dir": str(self.state_dir), "broker": {"port": free_port()}} | sections
        self.config["http"] = {"port": free_port()} | sections.get("http", {})
        self.write_config()
        broker = self.config["broker"]
        self.mqtt_port = broker.get("port") or int(broker["url"].rpartition(":")[2])
        self.url = f"http://127.0.0.1:{self.config['http']['port']}"
        self.process, self.devices = None, []

    def write_config(self):
        self.config_file.write_text(yaml.safe_dump(self.config))

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        for device in self.devices:
            device.close()
        self.kill()
        print(*dict.fromkeys(self.log.read_text().splitlines()), sep="\n")

    def start(self):
        with self.log.open("a") as log:
            command = [*STILLYOU, "serve", "--config", self.config_file]
            self.process = subprocess.Popen(command, stdout=log, stderr=log, env=self.env)
        until(lambda: self.process.poll() is not None or self.get("/readyz")[0] == 200, 90)
        assert self.process.poll() is None, self.log.read_text()
        self.sent = 0

    def stop(self):
        self.process.terminate()
        assert self.process.wait(30) == 0, self.log.read_text()

    def kill(self):
        self.process.kill()
        self.process.wait()

    @cached_property
    def operator(self):
        """What the command line calls, without the cost of starting it."""
        return Operator(config.load(self.config_file))

    def cli(self, *arguments, **options):
        return cli(*arguments, "--config", self.config_file, **options)

    def device(self, name, *options, **keywords):
        """Options go through the real command line; keywords (user, kind, monitor) take the quick way."""
        if options:
            password = json.loads(self.cli("device", "add", name, "--json", *options).stdout)["password"]
        else:
            password = self.operator.add([name], **keywords)[0].password
        self.devices.append(device := Device(self, name, password))
        return device

    def get(self, path):
        try:
            with urllib.request.urlopen(self.url + path, timeout=30) as response:
                return response.status, response.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()
        except OSError:
            return None, ""

    def metric(self, name, **labels):
        samples = (s for family in text_string_to_metric_families(self.get("/metrics")[1]) for s in family.samples)
        return sum(s.value for s in samples if s.name == name and labels.items() <= s.labels.items())

    def settle(self):
        """Wait until all that the devices sent since the start is handled, saved and published."""
        until(lambda: self.metric("stillyou_messages_total") >= self.sent, 90)
        until(lambda: not self.metric("stillyou_unsaved") + self.metric("stillyou_undelivered"))
        time.sleep(0.2)


class Device:
    def __init__(self, daemon, name, password):
        self.daemon, self.name, self.password = daemon, name, password
        self.events, self.errors, self.states = [], [], []
        self.subscribed, self._taken = False, 0
        self.client = client = paho.Client(paho.CallbackAPIVersion.VERSION2, f"{name}-{id(self)}")
        client.username_pw_set(name, password)
        client.reconnect_delay_set(0.1, 0.1)
        client.on_connect = lambda *_: client.subscribe(f"stillyou/{name}/out/#", 1)
        client.on_subscribe = lambda *_: setattr(self, "subscribed", True)
        client.on_disconnect = lambda *_: setattr(self, "subscribed", False)
        client.on_message = self._receive
        client.connect("127.0.0.1", daemon.mqtt_port)
        client.loop_start()
        until(lambda: self.subscribed)

    def _receive(self, client, _, message):
        lists = {"event": self.events, "error": self.errors, "state": self.states, "confirmation": []}
        heard = lists[message.topic.rpartition("/")[2]]
        heard.append(json.loads(message.payload) if message.payload else None)

    @property
    def state(self):
        return until(lambda: self.states)[-1]

    def send(self, kind, *payloads, **options):
        until(lambda: self.subscribed)
        for payload in payloads:
            sending = self.client.publish(f"stillyou/{self.name}/in/{kind}", as_bytes(payload), qos=1, **options)
        self.daemon.sent += len(payloads)
        sending.wait_for_publish(60)

    def wait(self, event_type, seconds=60):
        def found():
            return [i + 1 for i, event in enumerate(self.events) if i >= self._taken and event["type"] == event_type]

        self._taken = until(found, seconds)[0]
        return self.events[self._taken - 1]

    def types(self):
        """The types of the events so far, repeats left out."""
        return list({event["id"]: event["type"] for event in self.events}.values())

    def close(self):
        self.client.disconnect()
        self.client.loop_stop()
