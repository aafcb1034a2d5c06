"""`stillyou serve`."""

import os
from contextlib import suppress
from functools import partial
from typing import Annotated

import typer

from stillyou.cli.common import ConfigFile, StateDir


def serve(
    config: ConfigFile = None,
    state_dir: StateDir = None,
    mqtt_port: Annotated[int | None, typer.Option(metavar="N", help="The embedded broker's port (1883).")] = None,
    http_port: Annotated[int | None, typer.Option(metavar="N", help="The HTTP port (8321).")] = None,
    broker: Annotated[str | None, typer.Option(metavar="URL", help="Use this broker: mqtt(s)://host:port.")] = None,
) -> None:
    """Run the daemon."""
    import resource

    import uvloop

    from stillyou.service import config as configs
    from stillyou.service import logs
    from stillyou.service.daemon import Daemon, sole_use

    os.umask(0o077)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a core dump would put typing on the disk
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError):  # the usual 1,024 is kept low for programs that call select()
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 65_536)), hard))
    overrides = {"state_dir": state_dir, "broker.port": mqtt_port, "http.port": http_port, "broker.url": broker}
    read = partial(configs.load, configs.find(config), overrides)
    settings = read()
    logs.configure(settings.log_level)

    async def run() -> None:
        await Daemon(settings, partial(read, again=True)).run()

    with sole_use(settings.state_dir):
        configs.remember(settings, config, overrides)
        uvloop.run(run())
