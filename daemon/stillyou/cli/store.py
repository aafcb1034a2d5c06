"""`stillyou backup`, `restore` and `nats-accounts`."""

import signal
import sys
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from stillyou.cli.common import ConfigFile, StateDir, operator
from stillyou.cli.key import KeyFile, PassphraseFile, offered, read_passphrase
from stillyou.service.errors import Problem
from stillyou.system import native


def backup(file: Path, config: ConfigFile = None, state_dir: StateDir = None) -> None:
    """Copy the store to a new file, while the daemon runs."""
    from stillyou.service.store import backup
    from stillyou.service.store.keys import keys_of

    for number in native.STOPS:  # exit as on Ctrl-C, which removes the unfinished file
        signal.signal(number, lambda number, _: sys.exit(128 + number))
    keys = keys_of(database := operator(config, state_dir).database)
    if not keys.recoverable and sys.stdin.isatty():
        print("Backups are encrypted. Choose a passphrase, and keep it: on another machine, nothing else opens them.")
        keys.admit(read_passphrase(None, new=True))
    backup.write(database, file)
    if not keys.recoverable:
        raise Problem(
            f"wrote {file}, but it is encrypted, and would be lost with this machine's {keys.file};"
            " run 'stillyou key export FILE' once, and keep that file elsewhere"
        )
    print(f"wrote {file}")


def restore(
    file: Path,
    user: Annotated[str | None, typer.Option(help="Only this user, with their profile as it was.")] = None,
    key: KeyFile = None,
    passphrase_file: PassphraseFile = None,
    config: ConfigFile = None,
    state_dir: StateDir = None,
) -> None:
    """Bring back the devices that a backup has and the store lacks, while the daemon runs."""
    from stillyou.service.store import backup

    secrets, acting = offered(key, passphrase_file), operator(config, state_dir)
    attempt = partial(backup.restore, acting.database, file, user)
    try:
        added, rewound = attempt(secrets)
    except backup.Locked:
        if secrets or not sys.stdin.isatty():
            raise
        added, rewound = attempt([read_passphrase(None)])
    print(f"devices brought back: {added}; devices whose templates were restored: {rewound}")


def nats_accounts(config: ConfigFile = None) -> None:
    """Start a cluster's accounts file, or bring the workers' login in it up to date."""
    from stillyou.service.cluster import accounts
    from stillyou.service.config import load

    settings = load(config)
    if not settings.cluster or not settings.cluster.accounts_file:
        raise Problem("the config has no cluster.accounts_file")
    try:
        accounts.update(settings.cluster, settings.broker, {}, ())
    except ValueError as error:
        raise Problem(str(error)) from None
    print(f"wrote {settings.cluster.accounts_file}")
