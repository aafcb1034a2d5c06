"""The encoder as a graph that multiplies in 8-bit integers, at half the cost."""

import copy
import logging
import tempfile
from pathlib import Path

import torch
from onnxruntime.quantization import quantize_dynamic
from torch import Tensor, nn
from torch.nn.functional import pad

from stillyou.lab.training.export import to_onnx
from stillyou.lab.training.keys.network import Encoder

LARGEST_INPUT = 6.0
SATURATED = 30.0  # a bias that holds a gate wide open


class _Pinned(nn.Module):
    """The same LSTM, with two more inputs and two more units that always stand at the ends of their range.

    The runtime scales each batch to integers by its extremes. With these, no hop's embedding depends on another hop.
    """

    def __init__(self, lstm: nn.LSTM) -> None:
        super().__init__()
        self.lstm = nn.LSTM(lstm.input_size + 2, lstm.hidden_size + 2)
        by_gate = {name: torch.unflatten(values, 0, (4, -1)) for name, values in lstm.state_dict().items()}
        wider = {name: pad(values, (0, 2) * (values.ndim - 1)) for name, values in by_gate.items()}
        wider["bias_ih_l0"][:, -2:] = SATURATED
        wider["bias_ih_l0"][2, -1] = -SATURATED  # the last unit counts down as fast as any can, and its neighbour up
        self.lstm.load_state_dict({name: values.flatten(0, 1) for name, values in wider.items()})

    def forward(self, inputs: Tensor) -> tuple[Tensor]:
        ends = 0 * inputs[..., :2] + torch.tensor([-LARGEST_INPUT, LARGEST_INPUT])
        return (self.lstm(torch.cat([inputs.clamp(-LARGEST_INPUT, LARGEST_INPUT), ends], -1))[0],)


def to_integer_onnx(encoder: Encoder, example: Tensor) -> bytes:
    """Only the layers that run for every stroke are converted."""
    pinned = copy.deepcopy(encoder).cpu()
    pinned.set_submodule("lstm", _Pinned(pinned.lstm))
    pinned.each[1].weight = nn.Parameter(pad(pinned.get_parameter("each.1.weight"), (0, 2)))
    logging.disable(logging.WARNING)  # its advice is for graphs with convolutions
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder) / "encoder.onnx").write_bytes(to_onnx(pinned, {"strokes": example}, "embeddings"))
        # Weights of seven bits, since sums of eight overflow on processors without VNNI.
        layers = ["/lstm/lstm/LSTM", "/each/each.1/MatMul"]
        quantize_dynamic(path, path, nodes_to_quantize=layers, per_channel=True, reduce_range=True)
        logging.disable(logging.NOTSET)
        return path.read_bytes()
