"""Ten minutes of steady typing from 1,000 devices, with the daemon's memory and files once a minute."""

import psutil
import rig

with rig.broker() as mosquitto, rig.fleet(1000, broker=mosquitto.config) as (daemon, names):
    load, minute = rig.Load(mosquitto.port, names, "keys"), 0
    for elapsed in load.steady(2000, 601):
        if elapsed >= 60 * (minute + 1):
            minute += 1
            stored = sum(file.stat().st_size for file in daemon.state_dir.iterdir()) / 1e6
            files = psutil.Process(daemon.process.pid).num_fds()
            print(
                f"minute {minute}: {rig.megabytes(daemon):.1f} MB, {files} open files, store {stored:.1f} MB",
                flush=True,
            )
    print(f"{daemon.metric('stillyou_messages_total', outcome='accepted'):.0f} messages accepted")
