"""What the console's and a site's requests cost with 10,000 devices: `python benchmarks/web.py`."""

import asyncio
import statistics
import time
from typing import Any

import aiohttp

from stillyou.demo import stage
from stillyou.demo.typist import Typist
from stillyou.service.store import tokens

DEVICES, ROUNDS = 10_000, 100
READS = ("devices", "devices?offset=9950", "devices?search=77", "devices/seat-1", "devices/seat-1/check")


async def main() -> None:
    async with stage.running() as running:
        operator, typist = running.operator, Typist(0)
        operator.add([f"seat-{number}" for number in range(DEVICES)])
        async with running.device("ready", "generic") as device:
            await device.ready(60)
        reader = tokens.issue_named(operator.database, "read", "benchmark", None).token
        seat = tokens.issue(operator.database, "device", "seat-1", 900).token

        async with aiohttp.ClientSession(operator.config.http.address, raise_for_status=True) as http:

            async def seconds(method: str, path: str, token: str, body: Any = None) -> float:
                await asyncio.sleep(0.01)
                start, headers = time.perf_counter(), {"Authorization": f"Bearer {token}"}
                async with http.request(method, f"/v1/{path}", json=body, headers=headers) as response:
                    await response.read()
                return time.perf_counter() - start

            path = "devices/seat-1/in/keys"
            times = {path: [await seconds("POST", path, seat, typist.message(6)) for _ in range(ROUNDS)]}
            for path in READS:
                times[path] = [await seconds("GET", path, reader) for _ in range(ROUNDS)]
        for path, its in times.items():
            print(f"{path:<24} median {1000 * statistics.median(its):5.1f} ms")


asyncio.run(main())
