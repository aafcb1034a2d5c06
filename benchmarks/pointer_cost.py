"""The daemon's CPU for five seconds of pointer use, beside a message of typing, while the templates still grow."""

import recorded
import rig

from stillyou.lab.recordings import payloads

DEVICES = rig.names(100)


def game():
    """Ceaseless movement at 60 events a second, which is the dearest input."""
    people = recorded.table("pointer/pnc").groupby("subject")
    return [[each.payload for each in payloads.pointer(rows[:70_000], 5)] for _, rows in people]


def cost(mosquitto, kind):
    recorded.people.cache_clear()
    with rig.serving(DEVICES, broker=mosquitto.config) as daemon:
        fleet = rig.Fleet(mosquitto.port, daemon.process.pid, DEVICES, kind)
        fleet.enrol()
        return fleet.bursts(len(DEVICES), 40 * len(DEVICES))


if __name__ == "__main__":
    with rig.broker() as mosquitto:
        print(f"25 keys: {(keys := cost(mosquitto, 'keys')):.0f} µs", flush=True)
        for name, source in {"office work": recorded.pointer, "a clicking game": game}.items():
            recorded.SOURCES["pointer"] = source
            pointer = cost(mosquitto, "pointer")
            print(f"5 s of {name}: {pointer:.0f} µs; ratio {pointer / keys:.2f}", flush=True)
