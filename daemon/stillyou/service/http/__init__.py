"""The daemon's HTTP side."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from stillyou.service.errors import Problem

if TYPE_CHECKING:
    from stillyou.service.daemon import Daemon


@asynccontextmanager
async def serving(daemon: "Daemon") -> AsyncIterator[None]:
    async def healthz(_: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def readyz(_: web.Request) -> web.Response:
        return (
            web.Response(text="ready\n")
            if daemon.pipeline.connected
            else web.Response(status=503, text="not subscribed\n")
        )

    async def metrics(_: web.Request) -> web.Response:
        return web.Response(
            body=generate_latest(daemon.metrics.registry), headers={"Content-Type": CONTENT_TYPE_LATEST}
        )

    app = web.Application()
    app.add_routes(web.get(f"/{handler.__name__}", handler) for handler in (healthz, readyz, metrics))
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, "127.0.0.1", daemon.config.http.port).start()
        except OSError as error:
            raise Problem(
                f"cannot listen for HTTP on port {daemon.config.http.port}; choose another with --http-port"
            ) from error
        yield
    finally:
        await runner.cleanup()
