"""Ten minutes of steady typing from 5,000 devices, with the daemon's memory and files once a minute."""

import rig

DEVICES = rig.names(5000)

with rig.broker() as mosquitto, rig.serving(DEVICES, broker=mosquitto.config) as daemon:
    fleet = rig.Fleet(mosquitto.port, daemon.process.pid, DEVICES, "keys")
    for minute in range(1, 11):
        fleet.evenly(2000, 120_000)
        stored = sum(file.stat().st_size for file in daemon.state_dir.iterdir()) / 1e6
        files = fleet.process.num_fds()
        print(f"minute {minute}: {fleet.megabytes:.1f} MB, {files} open files, store {stored:.1f} MB", flush=True)
    print(f"{daemon.metric('stillyou_messages_total', outcome='accepted'):.0f} of {fleet.sent} messages accepted")
