"""The first stage: a device's message becomes hops, or a report of its presence."""

import math

import numpy as np

from stillyou.decision.device import Device
from stillyou.messages.control import Status
from stillyou.messages.keys import Keys, Rhythm, RhythmHop
from stillyou.messages.motion import Motion, SensorLogger
from stillyou.messages.wire import BadMessage
from stillyou.verifiers.signal import REPLAYED, Hop, Signal

Input = Keys | Rhythm | Motion | SensorLogger

# topic -> the signal that it feeds, and its struct
INPUTS: dict[str, tuple[str, type[Input]]] = {
    "keys": ("keys", Keys),
    "rhythm": ("keys", Rhythm),
    "motion": ("motion", Motion),
    "sensor-logger": ("motion", SensorLogger),
}

ORDINARY_EXITS = {"suspend", "logout", "shutdown"}
FAILURES = {
    "connection_lost": "the device stopped without an ordinary reason",
    "capture_failed": "the device can no longer capture input",
    "lock_failed": "the device could not lock its screen",
}


def cut(device: Device, signal: str, message: Input) -> list[Hop]:
    if isinstance(message, Rhythm):
        return _embedded_hops(device, message)
    if signal not in device.cutters:
        device.cutters[signal] = device.user.models.current(signal).cutter()
    return device.cutters[signal].cut(message)


def _embedded_hops(device: Device, rhythm: Rhythm) -> list[Hop]:
    models = device.user.wanted("keys")
    hops = [_read_hop(sent, rhythm.input, models) for sent in rhythm.hops]
    for sent, hop in zip(rhythm.hops, hops, strict=True):
        if hop.weight > 0:
            if (mark := sent.embeddings[next(iter(hop.embeddings))]) in device.recent:
                hop.weight, hop.flags = 0.0, (REPLAYED,)
            else:
                device.recent.add(mark)
    return hops


def _read_hop(sent: RhythmHop, context: str, models: list[Signal]) -> Hop:
    summary = [sent.summary.get(trait, math.nan) for trait in models[0].traits]
    hop = Hop(context, sent.keys, None, sent.weight, sent.flags, summary)
    for model in models:
        if (packed := sent.embeddings.get(model.model.id)) is None:
            continue
        if len(packed) != 2 * model.width:
            raise BadMessage("bad_embedding", f"an embedding must be {model.width} little-endian float16 values")
        embedding = hop.embeddings[model.model.id] = np.frombuffer(packed, "<f2").astype(np.float32)
        if not 0 < embedding @ embedding < math.inf:
            raise BadMessage("bad_embedding", "an embedding must be finite, and not all zero")
    if hop.weight > 0 and not hop.embeddings:
        raise BadMessage("unknown_model", "a hop has no embedding of a model that out/state names")
    return hop


def note_status(device: Device, status: Status, now: float) -> None:
    """A device that had not said goodbye, and stops without an ordinary reason, is reported."""
    was_online, device.record.online = device.record.online, status.online
    if not status.online and (lesson := device.record.lesson):  # nobody knows who will be there when it is back
        lesson.closes = dict.fromkeys(lesson.closes, 0.0)
    if was_online and not status.online and status.reason not in ORDINARY_EXITS:
        reason = status.reason if status.reason in FAILURES else "connection_lost"
        device.emit("silent", now, reason, FAILURES[reason])
