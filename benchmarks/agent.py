"""What the desktop agent costs on X11, idle and while someone types: `PYTHONPATH=tests python benchmarks/agent.py`."""

import tempfile
import time

import psutil

from rigs.daemon import Daemon
from rigs.desktop import Desktop
from stillyou.demo.typist import Typist


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, Daemon(folder) as daemon, Desktop() as desktop:
        desktop.configure(daemon, "laptop", daemon.device("laptop", kind="agent").password)
        desktop.start_agent()
        desktop.await_capture()
        agent, rows = psutil.Process(desktop.agent.pid), zip(*Typist(0).message(200).values(), strict=True)
        for name, activity in {"idle": lambda: time.sleep(30), "typing": lambda: desktop.type(rows)}.items():
            used, started = sum(agent.cpu_times()[:2]), time.monotonic()
            activity()
            share = (sum(agent.cpu_times()[:2]) - used) / (time.monotonic() - started)
            print(f"{name}: {share:.2%} of a core, {agent.memory_info().rss >> 20} MB")


if __name__ == "__main__":
    main()
