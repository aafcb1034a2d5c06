"""`stillyou install` and `stillyou uninstall`."""

from typing import Annotated

import typer

from stillyou.cli.agent import explained

Keyboard = Annotated[bool, typer.Option("--keyboard", help="Only Wayland's keyboard reader, with sudo.")]


def install(
    device: Annotated[str | None, typer.Option(metavar="NAME", help="By default, this machine's name.")] = None,
    only_keyboard: Keyboard = False,
) -> None:
    """Guard this user's desktop: set up a daemon, a device and the agent, and start them at each login."""
    from stillyou.setup import keyboard, laptop

    if only_keyboard:
        keyboard.install()
        return
    with explained():
        for step in laptop.install(device):
            print(step, flush=True)
    print("\nType as usual: the first paragraphs enrol you. Check that the screen locks with: stillyou doctor --lock")


def uninstall(
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask.")] = False, only_keyboard: Keyboard = False
) -> None:
    """Undo `install`. This erases the device, and the typing profile that was learned on it."""
    from stillyou.setup import keyboard, laptop

    if only_keyboard:
        keyboard.uninstall()
        return
    if (receipt := laptop.Receipt.load()) == laptop.Receipt():
        print("nothing was installed for this user")
        return
    losses = [f"erase the device {receipt.device} with its profile"] if receipt.device else []
    losses += ["remove the keyboard reader, for all users"] if receipt.keyboard else []
    if losses and not yes:
        typer.confirm(f"This will {' and '.join(losses)}. Go on?", abort=True)
    for step in laptop.uninstall(receipt):
        print(step, flush=True)
