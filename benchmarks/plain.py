"""What the daemon is compared with: a plain daemon, and the floors. `plain.py ROLE PORT` subscribes until it is ended.

plain     aiomqtt, json, and two LSTM-128 layers on the last 50 keys, one call at a time, storing nothing
keys      aiomqtt receiving, and one LSTM-128 over 25 keys in batches of 64
motion    aiomqtt receiving, and the shipped motion encoder in batches of 64
pointer   aiomqtt receiving, and the embedding of a hop for every second message, in batches of 64
receive   aiomqtt receiving
"""

import json
import sys
from collections import defaultdict
from itertools import count

import aiomqtt
import numpy as np
import onnx
import recorded
import uvloop

from stillyou.decision.models import Models
from stillyou.messages.pointer import Pointer
from stillyou.messages.wire import decode
from stillyou.verifiers.model import SHIPPED, Model

BATCH = 64


def lstm(layers):
    chance, nodes, weights = np.random.default_rng(0), [], {"axis": np.array([1])}
    for layer in range(layers):
        for name, width in {"w": 128 if layer else 5, "r": 128}.items():
            weights[f"{name}{layer}"] = chance.normal(0, 0.1, (1, 512, width)).astype(np.float32)
        nodes += [
            onnx.helper.make_node("LSTM", [f"x{layer}", f"w{layer}", f"r{layer}"], [f"y{layer}"], hidden_size=128),
            onnx.helper.make_node("Squeeze", [f"y{layer}", "axis"], [f"x{layer + 1}"]),
        ]
    ends = ([onnx.helper.make_tensor_value_info(f"x{end}", onnx.TensorProto.FLOAT, None)] for end in (0, layers))
    graph = onnx.helper.make_graph(
        nodes, "lstm", *ends, [onnx.numpy_helper.from_array(w, n) for n, w in weights.items()]
    )
    model = onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 17)], ir_version=9)
    return Model({"lstm": model.SerializeToString()}, "").graph("lstm")


def plain():
    graph, windows = lstm(2), defaultdict(lambda: np.zeros((0, 5), np.float32))

    def handle(message):
        keys = json.loads(message.payload)
        down, up = np.array(keys["down"]) / 1000, np.array(keys["up"]) / 1000
        codes = np.array(keys["code"]) / 255
        rows = np.stack([codes, up - down, np.roll(down, -1) - up, np.roll(down, -1) - down, np.roll(up, -1) - up], 1)
        window = windows[message.topic.value] = np.concatenate([windows[message.topic.value], rows], dtype="f4")[-50:]
        graph.run(None, {"x0": window[:, None]})

    return handle


def batched(graph, shape):
    inputs = {graph.get_inputs()[0].name: np.random.default_rng(0).random(shape) * 255}
    kind = np.uint8 if "uint8" in graph.get_inputs()[0].type else np.float32
    inputs, counter = {name: values.astype(kind) for name, values in inputs.items()}, count(1)
    return lambda _: next(counter) % BATCH or graph.run(None, inputs)


def motion():
    graph = Model.load(SHIPPED / "motion").graph("encoder.onnx")
    return batched(graph, (BATCH, *graph.get_inputs()[0].shape[1:]))


def pointer():
    signal, counter = Models().current("pointer"), count(1)
    cutter = signal.cutter()
    signal.assess(hops := [hop for data in recorded.people("pointer")[0] for hop in cutter.cut(decode(data, Pointer))])
    hops = [hop for hop in hops if hop.weight][:BATCH]
    return lambda _: next(counter) % (2 * BATCH) or signal.embed(hops)


def keys():
    return batched(lstm(1), (25, BATCH, 5))


ROLES = {role.__name__: role for role in (plain, keys, motion, pointer)} | {"receive": lambda: id}


async def main(role, port):
    handle = ROLES[role]()
    async with aiomqtt.Client("127.0.0.1", int(port)) as client:
        await client.subscribe("stillyou/+/in/+", 1)
        print("ready", flush=True)
        async for message in client.messages:
            handle(message)


if __name__ == "__main__":
    uvloop.run(main(*sys.argv[1:]))
