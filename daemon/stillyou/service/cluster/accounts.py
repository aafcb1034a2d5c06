"""Devices' logins on NATS: one line each in a file that its config includes."""

import fcntl
import json
import os
import shutil
import subprocess
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import bcrypt

from stillyou.service.cluster.settings import ClusterSettings
from stillyou.service.mqtt.settings import DAEMON_USER, BrokerSettings
from stillyou.service.store.partitions import partition_of

ROUNDS = 4  # the fewest there are: these passwords are long and random

Account = dict[str, Any]


def update(cluster: ClusterSettings, broker: BrokerSettings, granted: dict[str, str], revoked: Collection[str]) -> None:
    """Rewrite the file, with the workers' own login in it, and reload NATS. Raises `ValueError` with the cause."""
    if not (path := cluster.accounts_file):
        return
    login = broker.login()
    if not login.password or login.username != DAEMON_USER:
        raise ValueError(f"cluster.accounts_file needs a broker password, and the user name {DAEMON_USER}")
    try:
        with _sole_writer(path := path.resolve()):
            lines = path.read_text().splitlines()[1:-1] if path.exists() else []
            users = {user["user"]: user for user in map(json.loads, lines)}
            hashes = {name: user["password"] for name, user in users.items() if _is_device(user)}
            if foreign := (users.keys() - hashes.keys()) & {*granted, *revoked}:
                raise ValueError(f"{path} has a login named {min(foreign)} that is not a device's; choose another name")
            hashes |= {name: _hashed(password) for name, password in granted.items()}
            users |= {name: _device(broker.prefix, name, hashed) for name, hashed in hashes.items()}
            if not _accepts(users.get(DAEMON_USER), login.password):
                users[DAEMON_USER] = _worker(login.password)
            kept = (json.dumps(user) for name, user in users.items() if name not in revoked)
            _rewrite(path, "\n".join(["users: [", *kept, "]\n"]))
        if cluster.reload_command and (granted or revoked):
            subprocess.run(cluster.reload_command, check=True, timeout=60, stdin=subprocess.DEVNULL)
    except (OSError, subprocess.SubprocessError) as error:
        raise ValueError(f"the logins on NATS could not be updated: {error}") from None


@contextmanager
def _sole_writer(path: Path) -> Iterator[None]:
    """The folder is locked, as a lock file would belong to whichever user came first."""
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)
        yield
    finally:
        os.close(folder)


def _rewrite(path: Path, text: str) -> None:
    """NATS reads the file as a user of its own, so it keeps its owner, group, mode and ACL, whatever our umask."""
    if not path.exists():
        path.touch()
        path.chmod(0o640)
    before, draft = path.stat(), path.with_suffix(".new")
    try:
        draft.unlink(missing_ok=True)
        draft.touch(0o600, exist_ok=False)
        draft.write_text(text)
        shutil.copystat(path, draft)
        os.utime(draft)
        try:
            os.chown(draft, before.st_uid, before.st_gid)
        except PermissionError:  # only root can give a file away
            if os.access(path, os.W_OK, effective_ids=True):
                path.write_text(text)
                return
            os.chown(draft, -1, before.st_gid)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _hashed(password: str) -> str:
    return bcrypt.hashpw(password.encode(), bcrypt.gensalt(ROUNDS, b"2a")).decode()


def _accepts(user: Account | None, password: str) -> bool:
    return user is not None and bcrypt.checkpw(password.encode(), user["password"].encode())


def _worker(password: str) -> Account:
    """NATS 2.9 crashes on a reload if a user who has retained a message has no permissions spelled out."""
    return {"user": DAEMON_USER, "password": _hashed(password), "permissions": {"publish": [">"]}}


def _is_device(user: Account) -> bool:
    return f".{user['user']}.in.status" in str(user.get("permissions"))


def _device(prefix: str, name: str, hashed: str) -> Account:
    """NATS checks a topic after it has added the partition to it, but a last will as it is."""
    root = f"{prefix.replace('/', '.')}.{name}"
    permissions = {
        "publish": [f"{root}.in.*.{partition_of(name)}", f"{root}.in.status"],
        "subscribe": [f"{root}.out", f"{root}.out.>", "$MQTT.sub.>", "$MQTT.deliver.pubrel.>"],  # for QoS 1 and 2
    }
    return {"user": name, "password": hashed, "allowed_connection_types": ["MQTT"], "permissions": permissions}
