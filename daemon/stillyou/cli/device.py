"""`stillyou device`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from stillyou.cli.common import (
    AsJson,
    ConfigFile,
    StateDir,
    duration,
    operator,
    print_json,
    print_table,
    print_templates,
)
from stillyou.decision.records import DeviceKind

if TYPE_CHECKING:
    from stillyou.service.operator import Registration

app = typer.Typer(no_args_is_help=True, help="Register and manage devices, whether or not the daemon is running.")

Names = Annotated[list[str], typer.Argument(metavar="NAME...")]
SkipBroker = Annotated[bool, typer.Option("--skip-broker", help="Erase even though the broker cannot be reached.")]


@app.command()
def add(
    names: Names,
    user: Annotated[str | None, typer.Option(help="Whose they are. By default, each has a user of its name.")] = None,
    kind: Annotated[DeviceKind, typer.Option(help="An agent may report logins; a phone only alerts.")] = "generic",
    monitor: Annotated[bool, typer.Option("--monitor", help="Decide as usual, but enforce nothing.")] = False,
    as_json: AsJson = False,
    config: ConfigFile = None,
    state_dir: StateDir = None,
) -> None:
    """Register devices, and print their passwords this once."""
    _print_logins(operator(config, state_dir).add(names, user, kind, monitor), as_json)


@app.command()
def renew(names: Names, as_json: AsJson = False, config: ConfigFile = None, state_dir: StateDir = None) -> None:
    """Give devices new passwords, and print them this once. Their profiles stay."""
    _print_logins(operator(config, state_dir).renew(names), as_json)


def _print_logins(logins: Sequence["Registration"], as_json: bool) -> None:
    if as_json:
        print_json(login._asdict() for login in logins)
    else:
        print_table(("DEVICE", "USER", "PASSWORD"), logins)


@app.command("list")
def list_(as_json: AsJson = False, config: ConfigFile = None, state_dir: StateDir = None) -> None:
    """List the devices."""
    from stillyou.service import views

    devices = views.list_devices(operator(config, state_dir).database)
    if as_json:
        print_json(devices)
        return
    rows = ((d.device, d.user, d.kind, d.state, d.trust, f"{d.progress:.0%}", d.enforce, d.last_seen) for d in devices)
    header = "DEVICE", "USER", "KIND", "STATE", "TRUST", "ENROLLED", "ENFORCED", "LAST SEEN"
    print_table(header, rows, "No devices yet. Add one with: stillyou device add NAME")


@app.command()
def show(name: str, as_json: AsJson = False, config: ConfigFile = None, state_dir: StateDir = None) -> None:
    """Show a device's state, templates and last events."""
    from stillyou.service import views

    device = views.show_device(operator(config, state_dir).database, name)
    if as_json:
        print_json([device])
        return
    facts = "device user kind state trust progress enforce unscorable last_seen last_evidence verified_at paused_until"
    print_table((), ((fact.replace("_", " "), getattr(device, fact)) for fact in facts.split()))
    print_templates(device.templates)
    print()
    events = ((e.seq, e.time, e.type, e.reason, e.detail) for e in (marked.event for marked in device.events))
    print_table(("SEQ", "TIME", "EVENT", "REASON", "DETAIL"), events, "No events.")


@app.command()
def clear(
    name: str,
    learn: Annotated[bool, typer.Option(help="The owner says that the rejected input was theirs.")] = False,
    config: ConfigFile = None,
    state_dir: StateDir = None,
) -> None:
    """Vouch that the owner is at the device. This ends a challenge, a lock or a pause."""
    operator(config, state_dir).clear(name, learn=learn)
    print(f"{name}: the owner is verified")


@app.command()
def pause(
    name: str,
    seconds: Annotated[
        float, typer.Option("--for", parser=duration, metavar="DURATION", help="Such as 90s or 2h.")
    ] = 3600,
    config: ConfigFile = None,
    state_dir: StateDir = None,
) -> None:
    """Neither score nor learn for a time: for pairing, a guest or a game."""
    (event,) = operator(config, state_dir).pause(name, seconds)
    print(f"{name}: {event.detail}")


@app.command()
def monitor(
    name: str,
    on: Annotated[bool, typer.Option("--on/--off", help="Off, the device's alarms are enforced again.")] = True,
    config: ConfigFile = None,
    state_dir: StateDir = None,
) -> None:
    """Decide as usual for this device, but enforce nothing."""
    operator(config, state_dir).set_monitor(name, on)
    print(f"{name}: monitor mode is {'on' if on else 'off'}")


@app.command()
def forget(name: str, template: str, config: ConfigFile = None, state_dir: StateDir = None) -> None:
    """Remove one of a device's templates, by the id that `show` gives."""
    operator(config, state_dir).forget_template(name, template)
    print(f"{name}: the template is removed")


@app.command()
def erase(
    names: Names,
    skip_broker: SkipBroker = False,
    config: ConfigFile = None,
    state_dir: StateDir = None,
) -> None:
    """Remove devices for good. A user keeps their profile for their other devices, and goes with the last."""
    operator(config, state_dir).erase(names, skip_broker=skip_broker)
    print(f"erased {', '.join(names)}")
