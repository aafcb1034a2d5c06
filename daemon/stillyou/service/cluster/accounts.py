"""Devices' logins on NATS: one line each in a file that its config includes."""

import fcntl
import json
import subprocess
from collections.abc import Collection

import bcrypt

from stillyou.service.cluster.settings import ClusterSettings
from stillyou.service.mqtt.settings import DAEMON_USER, BrokerSettings
from stillyou.service.store.partitions import partition_of

ROUNDS = 4  # the fewest there are: these passwords are long and random


def update(cluster: ClusterSettings, broker: BrokerSettings, granted: dict[str, str], revoked: Collection[str]) -> None:
    """Rewrite the file, with the workers' own login in it, and reload NATS. Raises `ValueError` with the cause."""
    if not (path := cluster.accounts_file):
        return
    login = broker.login()
    if not login.password or login.username != DAEMON_USER:
        raise ValueError(f"cluster.accounts_file needs a broker password, and the user name {DAEMON_USER}")
    try:
        with path.with_suffix(".lock").open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            lines = path.read_text().splitlines()[1:-1] if path.exists() else []
            users = {json.loads(line)["user"]: line for line in lines}
            users |= {name: _device(broker.prefix, name, password) for name, password in granted.items()}
            if not _accepts(users.get(DAEMON_USER), login.password):
                users[DAEMON_USER] = _worker(login.password)
            (new := path.with_suffix(".new")).touch(0o640)
            new.write_text(
                "\n".join(["users: [", *(line for name, line in users.items() if name not in revoked), "]\n"])
            )
            new.replace(path)
        if cluster.reload_command and (granted or revoked):
            subprocess.run(cluster.reload_command, check=True, timeout=60, stdin=subprocess.DEVNULL)
    except (OSError, subprocess.SubprocessError) as error:
        raise ValueError(f"the logins on NATS could not be updated: {error}") from None


def _hashed(password: str) -> str:
    return bcrypt.hashpw(password.encode(), bcrypt.gensalt(ROUNDS, b"2a")).decode()


def _accepts(line: str | None, password: str) -> bool:
    return line is not None and bcrypt.checkpw(password.encode(), json.loads(line)["password"].encode())


def _worker(password: str) -> str:
    """NATS 2.9 crashes on a reload if a user who has retained a message has no permissions spelled out."""
    return json.dumps({"user": DAEMON_USER, "password": _hashed(password), "permissions": {"publish": [">"]}})


def _device(prefix: str, name: str, password: str) -> str:
    """NATS checks a topic after it has added the partition to it, but a last will as it is."""
    root = f"{prefix.replace('/', '.')}.{name}"
    permissions = {
        "publish": [f"{root}.in.*.{partition_of(name)}", f"{root}.in.status"],
        "subscribe": [f"{root}.out", f"{root}.out.>", "$MQTT.sub.>"],
    }
    user = {"user": name, "password": _hashed(password), "allowed_connection_types": ["MQTT"]}
    return json.dumps(user | {"permissions": permissions})
