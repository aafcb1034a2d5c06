"""CPU time of each stage of scoring typing, in µs for a hop: alone, and in a batch of many devices."""

import time
from collections import defaultdict

import numpy as np

from stillyou.demo.typist import Typist
from stillyou.messages.keys import Keys
from stillyou.messages.wire import as_bytes, decode
from stillyou.verifiers.keys import load
from stillyou.verifiers.signal import WINDOW, Span

ROUNDS = 40


def stages(devices: int) -> dict[str, float]:
    verifier = load()
    signal, typist, spent = verifier.signal, Typist(0), defaultdict(list)
    features = verifier.encode([typist.message(1000)])
    galleries = [verifier.enroll(features) for _ in range(devices)]
    spans = [Span(*(np.array(column[:WINDOW]) for column in features[0])) for _ in range(devices)]
    cutters = [signal.cutter() for _ in range(devices)]

    def timed(stage, work, *arguments):
        start = time.thread_time()
        result = work(*arguments)
        spent[stage].append(time.thread_time() - start)
        return result

    for _ in range(ROUNDS):
        payloads = [as_bytes(typist.message(25)) for _ in range(devices)]
        messages = timed("decode", list, (decode(payload, Keys) for payload in payloads))
        hops = timed(
            "cut", list, (hop for cutter, keys in zip(cutters, messages, strict=True) for hop in cutter.cut(keys))
        )
        timed("assess", signal.assess, hops)
        timed("embed", signal.embed, hops)
        timed("judge", signal.judge, galleries, spans)
    return {stage: round(1e6 * float(np.median(times)) / devices, 1) for stage, times in spent.items()}


if __name__ == "__main__":
    for devices in (1, 64):
        print(f"{devices:>2} at once:", stages(devices))
