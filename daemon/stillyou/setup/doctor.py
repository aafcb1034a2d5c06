"""Checks of whatever is set up here, the daemon or the agent or both. Each finding says how to fix it."""

import asyncio
import dataclasses
import grp
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Literal, NamedTuple

from stillyou.agent import control, settings
from stillyou.agent.errors import Fault
from stillyou.network import BrokerLogin
from stillyou.service import config
from stillyou.service.errors import Problem
from stillyou.service.mqtt import accounts
from stillyou.setup import probe

_LOCKING_DESKTOPS = ("GNOME", "KDE")  # they answer logind, and report their locks to it
_ACL = "compare the broker's ACL with deploy/mosquitto/stillyou.acl"


class Finding(NamedTuple):
    check: str
    result: Literal["ok", "unknown", "bad"]
    text: str


def examine(config_file: Path | None, state_dir: Path | None, agent_file: Path | None, lock: bool) -> Iterator[Finding]:
    daemon = agent = None
    has_agent = bool(agent_file) or settings.default_file().exists()
    if config_file or state_dir or not has_agent or any(map(os.path.exists, config.DEFAULT_FILES)):
        try:
            daemon = config.load_as_served(config_file, state_dir)
            yield Finding("config", "ok", "the daemon's config is valid")
        except Problem as problem:
            yield Finding("config", "bad", str(problem))
    if has_agent:
        try:
            (loaded := settings.load(agent_file)).login()
            agent = loaded
            yield Finding("config", "ok", "the agent's config is valid")
        except Fault as fault:
            yield Finding("config", "bad", str(fault))
    else:
        yield Finding("agent", "unknown", "none is set up for this user; on a desktop, run: stillyou install")
    configs = [config_file, *config.DEFAULT_FILES, agent_file or settings.default_file()]
    yield from list(_permissions(daemon, configs)) or [Finding("permissions", "ok", "secrets and profiles are private")]
    if daemon or agent:
        yield from _broker(daemon, agent)
    if agent:
        yield from _desktop(agent, lock)


def _permissions(daemon: config.Config | None, configs: list[Path | None]) -> Iterator[Finding]:
    rules = [(path, 0o002, "change", "o-w") for path in dict.fromkeys(configs)]
    if daemon:
        rules.append((daemon.state_dir, 0o077, "open", "700"))
        secret = daemon.broker.password_file, daemon.broker.key_file, daemon.http.key_file
        rules += [(Path(path), 0o007, "open", "o=") for path in secret if path]
    for path, forbidden, verb, mode in rules:
        with suppress(OSError):
            if path and path.stat().st_mode & forbidden:
                yield Finding("permissions", "bad", f"other users can {verb} {path}; run: chmod {mode} {path}")
    with suppress(KeyError):
        if os.geteuid() and grp.getgrnam("input").gr_gid in os.getgroups():
            text = "as a member of 'input', any program of yours can log keys; run: sudo gpasswd -d $USER input"
            yield Finding("permissions", "bad", text)


def _broker(daemon: config.Config | None, agent: settings.Settings | None) -> Iterator[Finding]:
    try:
        place = daemon.broker.login() if daemon else None
        account = place if daemon and daemon.broker.url else None  # the embedded broker has none for outsiders
        if agent:
            yield from _judge(asyncio.run(probe.reach(agent.prefix, agent.device, agent.login(), None)), "the daemon")
        if daemon and account:
            yield from _external_broker(daemon, account, agent)
        elif place and not agent:
            asyncio.run(_knock(place))
            yield Finding("broker", "ok", "the embedded broker's port answers; it confines each device by itself")
    except (OSError, ValueError, Fault) as error:
        fix = "check that it runs (systemctl status stillyou, with --user on a desktop), its address and the password"
        yield Finding("broker", "bad", f"{error}; {fix}")


async def _knock(broker: BrokerLogin) -> None:
    try:
        (await asyncio.open_connection(broker.host, broker.port))[1].close()
    except OSError:
        raise ConnectionError(f"nothing listens on the embedded broker's port, {broker.port}") from None


def _external_broker(daemon: config.Config, account: BrokerLogin, agent: settings.Settings | None) -> Iterator[Finding]:
    """Tried as a stranger, and as a device: one made for the purpose, or else this desktop's."""
    broker, name, password = daemon.broker, f"doctor-{secrets.token_hex(4)}", secrets.token_hex(20)

    def attempt(name: str, username: str | None, password: str | None) -> probe.Reach:
        device = dataclasses.replace(account, username=username, password=password)
        return asyncio.run(probe.reach(broker.prefix, name, device, account))

    async def log_in() -> None:
        async with probe.connected(account, None, set()):
            pass

    asyncio.run(log_in())
    with suppress(ConnectionError):
        stranger = attempt(name, None, None)
        if stranger.reads_others or stranger.writes_others:
            text = "anyone can reach devices' topics without a password; set allow_anonymous false, and "
            yield Finding("isolation", "bad", text + _ACL)
            return
    if broker.manage_accounts:
        accounts.grant(broker, {name: password})
        try:
            reach = attempt(name, name, password)
        finally:
            accounts.revoke(broker, [name])
    elif agent:
        reach = attempt(agent.device, agent.device, agent.password())
    else:
        yield Finding("broker", "ok", "the daemon's account can log in")
        yield Finding("isolation", "unknown", "this takes a device's account; give one with --agent-config")
        return
    yield from _judge(reach, "the daemon's account")


def _judge(reach: probe.Reach, whom: str) -> Iterator[Finding]:
    if not reach.heard:
        text = f"a device's message did not reach {whom}; check that it runs, that prefix and username match, and "
        yield Finding("broker", "bad", text + _ACL)
    elif not reach.hears:
        yield Finding("broker", "bad", f"a message from {whom} did not reach the device; {_ACL}")
    else:
        yield Finding("broker", "ok", f"messages pass between a device and {whom}")
    if reach.reads_others or reach.writes_others:
        verb = "read" if reach.reads_others else "write"
        yield Finding("isolation", "bad", f"a device can {verb} another's topics; {_ACL}")
    elif reach.heard and reach.hears:
        yield Finding("isolation", "ok", "a device received nothing from another's topics")


def _desktop(agent: settings.Settings, lock: bool) -> Iterator[Finding]:
    from stillyou.agent.desktop import Notice  # D-Bus is installed only on Linux
    from stillyou.agent.logind import Logind, Session

    async def find_session() -> Session | None:
        with closing(Logind()) as logind:
            return await logind.find(os.getuid())

    try:
        if not asyncio.run(find_session()):
            raise Fault("logind lists no X11 or Wayland session of yours; log in through a display manager")
        status = control.ask(control.Request("status"))
    except Fault as fault:
        yield Finding("agent", "bad", str(fault))
        return
    state = status.state
    if not status.connected:
        yield Finding("agent", "bad", "it guards nothing without the broker; see: journalctl --user -u stillyou-agent")
    elif not state:
        yield Finding("agent", "unknown", "it runs, and has not heard from the daemon")
    elif state.challenge and "system" not in state.challenge.methods:
        yield Finding("agent", "bad", "unlocks do not count; erase the device, and add it again with --kind agent")
    elif state.unscorable:
        yield Finding("agent", "bad", f"typing is not scored ({state.unscorable}); lock, unlock, and type at once")
    else:
        mode = "" if state.enforce else ", in monitor mode"
        yield Finding("agent", "ok", f"it runs; the device is {state.state} ({state.progress:.0%} enrolled){mode}")
    if status.capturing:
        yield Finding("capture", "ok", f"typing is captured on {status.session}")
    elif status.capture_fault:
        yield Finding("capture", "bad", status.capture_fault)
    else:
        yield Finding("capture", "unknown", "it is off while the session is locked, inactive or paused")
    try:
        asyncio.run(Notice().check())
        yield Finding("notices", "ok", "the desktop shows notifications")
    except Fault as fault:
        text = f"a lock would come without warning ({fault}); run a notification service, such as dunst or mako"
        yield Finding("notices", "bad", text)
    yield _locker(agent, status, lock)


def _locker(agent: settings.Settings, status: control.Reply, lock: bool) -> Finding:
    command, desktop = agent.lock_command, os.environ.get("XDG_CURRENT_DESKTOP", "")
    if command and not shutil.which(command[0]):
        return Finding("locker", "bad", f"lock_command names {command[0]}, which is not installed")
    if lock:
        try:
            control.ask(control.Request("lock"))
        except Fault as fault:
            return Finding("locker", "bad", str(fault))
        return Finding("locker", "ok", "the screen locked")
    if status.lock_fault:
        return Finding("locker", "bad", status.lock_fault)
    expected = command or any(name in desktop for name in _LOCKING_DESKTOPS)
    doubt = "" if expected else "this desktop may need a lock_command in agent.yaml; "
    return Finding("locker", "unknown", f"{doubt}to try it, which locks the screen, run: stillyou doctor --lock")
