"""`stillyou serve`."""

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
    from stillyou.service import config as configs
    from stillyou.service import logs
    from stillyou.service.daemon import Daemon, sole_use
    from stillyou.system import native

    native.prepare_daemon()
    overrides = {"state_dir": state_dir, "broker.port": mqtt_port, "http.port": http_port, "broker.url": broker}
    read = partial(configs.load, configs.find(config), overrides)
    settings = read()
    logs.configure(settings.log_level)

    async def run() -> None:
        await Daemon(settings, partial(read, again=True)).run()

    with sole_use(settings.state_dir):
        configs.remember(settings, config, overrides)
        native.run(run())
