"""A real daemon and broker, in a folder that is thrown away afterwards."""

import asyncio
import socket
import subprocess
import sys
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from pathlib import Path

from stillyou.client import Client
from stillyou.decision.records import DeviceKind
from stillyou.service import config
from stillyou.service.operator import Operator


class Stage:
    def __init__(self, folder: Path) -> None:
        self.config_file = folder / "config.yaml"
        with socket.create_server(("127.0.0.1", 0)) as mqtt, socket.create_server(("127.0.0.1", 0)) as http:
            ports = f"broker: {{port: {mqtt.getsockname()[1]}}}\nhttp: {{port: {http.getsockname()[1]}}}"
        self.config_file.write_text(f"state_dir: state\nlog_level: warning\n{ports}\n")
        self.operator = Operator(config.load(self.config_file))

    def device(self, name: str, kind: DeviceKind) -> Client:
        (login,) = self.operator.add([name], kind=kind)
        return Client(name, login.password, f"mqtt://127.0.0.1:{self.operator.config.broker.port}")


@asynccontextmanager
async def running() -> AsyncIterator[Stage]:
    with tempfile.TemporaryDirectory(prefix="stillyou-demo-") as folder:
        stage = Stage(Path(folder))
        command = [sys.executable, "-m", "stillyou", "serve", "--config", str(stage.config_file)]
        with await asyncio.to_thread(subprocess.Popen, command) as daemon, closing(stage.operator.database):
            try:
                yield stage
            finally:
                daemon.terminate()
