"""`stillyou install` and `stillyou uninstall`."""

import getpass
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from stillyou.cli.agent import explained
from stillyou.service.errors import Problem

if TYPE_CHECKING:
    from stillyou.setup.accounts import Account

User = Annotated[str | None, typer.Option(metavar="LOGIN", help="Whose desktop; by default, your own.")]
UserConfig = Annotated[Path | None, typer.Option(hidden=True)]  # since sudo drops XDG_CONFIG_HOME


def install(
    device: Annotated[str | None, typer.Option(metavar="NAME", help="By default, this machine's name.")] = None,
    user: User = None,
    user_config: UserConfig = None,
) -> None:
    """Guard a desktop: set up the system services, a daemon and a device, or move an earlier installation over."""
    with explained():
        from stillyou.setup import laptop

        for step in laptop.install(_as_root(user), device, user_config):
            print(step, flush=True)
    print("\nType as usual: the first paragraphs enrol you. Check that the screen locks with: stillyou doctor --lock")


def uninstall(
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask.")] = False,
    user: User = None,
    user_config: UserConfig = None,
) -> None:
    """Undo `install`. This erases the device, and the typing profile that was learned on it."""
    with explained():
        from stillyou.setup import laptop

        owner = _as_root(user)
        if not yes:
            typer.confirm(f"This will stop guarding {owner.pw_name}, and erase the profile here. Go on?", abort=True)
        for step in laptop.uninstall(owner, user_config):
            print(step, flush=True)


def _as_root(user: str | None) -> "Account":
    """The user whose desktop is meant. Without root, the command starts again through sudo."""
    import platformdirs

    from stillyou.setup import accounts, system

    if os.geteuid():
        system.check_code()
        own = "--user", getpass.getuser(), "--user-config", str(platformdirs.user_config_path("stillyou"))
        accounts.with_sudo(*sys.argv[1:], *(() if user else own))
    if not (user := user or os.environ.get("SUDO_USER")):
        raise Problem("say whose desktop it is, with --user")
    return accounts.find(user)


def reach_own_daemon() -> None:
    """The store of a laptop's own daemon is closed to the session, so commands on it go through sudo."""
    named = any(word.startswith(("--config", "--state-dir", "--help")) for word in sys.argv)
    if sys.platform != "linux" or named or {"STILLYOU_CONFIG", "STILLYOU_STATE_DIR"} & os.environ.keys():
        return
    from stillyou.agent.linux import places
    from stillyou.setup import accounts

    uid = os.getuid() or int(os.environ.get("SUDO_UID", 0))
    if not os.access(file := places.config(uid) / "config.yaml", os.F_OK):
        return
    if os.geteuid():
        accounts.with_sudo(*sys.argv[1:])
    os.environ["STILLYOU_CONFIG"] = str(file)
    accounts.become(accounts.find(places.ACCOUNT))
