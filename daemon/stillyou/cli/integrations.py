"""`stillyou integration`."""

from datetime import UTC, datetime
from secrets import token_hex
from typing import TYPE_CHECKING, Annotated, cast, get_args

import typer

from stillyou.cli.common import ConfigFile, StateDir, operator, print_table
from stillyou.messages.events import Event, EventType
from stillyou.service.errors import NotFound
from stillyou.system import native

if TYPE_CHECKING:
    from stillyou.actions.base import Integration
    from stillyou.service.config import Config

app = typer.Typer(no_args_is_help=True, help="See and test the integrations in the config.")


@app.command("list")
def list_integrations(config: ConfigFile = None, state_dir: StateDir = None) -> None:
    """Show each integration, and how many events wait for it."""
    from stillyou.service.store import queues

    served = operator(config, state_dir)
    waiting = queues.lengths(served.database)
    rows = (
        (each.label, each.type, each.events, each.unenforced, waiting.get(each.label, 0))
        for each in served.config.integrations
    )
    print_table(("NAME", "TYPE", "EVENTS", "UNENFORCED", "WAITING"), rows, "No integrations.")


@app.command()
def test(
    names: Annotated[list[str] | None, typer.Argument(metavar="[NAME]...", help="All of them, if none.")] = None,
    event_type: Annotated[str, typer.Option("--type", metavar="TYPE", help="The event's type.")] = "enrolled",
    config: ConfigFile = None,
    state_dir: StateDir = None,
) -> None:
    """Send a test event now, whatever the filters, and say what each receiver made of it. A command is really run."""
    import asyncio

    from stillyou.service.config import load_as_served

    if event_type not in get_args(EventType):
        raise typer.BadParameter(f"choose one of {', '.join(get_args(EventType))}", param_hint="--type")
    settings = load_as_served(config, state_dir)
    known = settings.integrations
    if unknown := set(names or ()).difference(each.label for each in known):
        raise NotFound(f"the config has no integration {min(unknown)!r}")
    if not (chosen := [each for each in known if not names or each.label in names]):
        raise NotFound("the config has no integrations")

    async def try_all() -> list[str | None]:
        return await asyncio.gather(*(_try(each, cast(EventType, event_type)) for each in chosen))

    failures = native.run(try_all())
    for integration, failure in zip(chosen, failures, strict=True):
        print(f"{integration.label}: {f'failed: {failure}' if failure else 'delivered'}")
    deaf = [each.label for each in chosen if not each.unenforced and set(each.events) != {"audit"}]
    if deaf and (monitored := _monitored(settings)):
        typer.echo(f"Monitor mode keeps the real events of {monitored} from {', '.join(deaf)}.", err=True)
    raise typer.Exit(int(any(failures)))


def _monitored(settings: "Config") -> str | None:
    """Whose devices are not enforced, in words."""
    from stillyou.service.store import people
    from stillyou.service.store.database import FILE
    from stillyou.service.store.unit_of_work import open_store

    policy = settings.policy
    groups = ", ".join(name for name, its in policy.by_group.items() if its.monitor != policy.monitor)
    if policy.monitor:
        return f"all devices outside the groups {groups}" if groups else "all devices"
    count = 0
    if settings.database or (settings.state_dir / FILE).exists():
        everyone = people.everyone(open_store(settings)[0])
        count = sum(device.record.monitor for member in everyone for device in member.devices)
    return " and ".join(filter(None, [groups and f"the groups {groups}", (count and f"{count} devices") or ""])) or None


async def _try(integration: "Integration", event_type: EventType) -> str | None:
    """Why it failed, if it did."""
    from stillyou.actions.base import TEST_DEVICE, Failed, Owner

    event = Event(
        id=f"test-{token_hex(12)}",
        seq=0,
        time=datetime.now(UTC),
        type=event_type,
        device=TEST_DEVICE,
        user=TEST_DEVICE,
        reason="test",
        detail="this is only a test of the integration",
        trust=1.0,
        enforce=False,
    )
    try:
        action = integration.open()
    except ValueError as error:
        return str(error)
    try:
        await integration.deliver(action, event, lambda: Owner(None, []))
    except Failed as failure:
        return str(failure)
    finally:
        await action.close()
    return None
