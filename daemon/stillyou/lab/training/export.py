"""From torch to the files of a model."""

import copy
import io
import warnings
from typing import Any

import numpy as np
import onnx
import torch
from numpy.typing import NDArray
from torch import Tensor, nn


def to_onnx(module: nn.Module, inputs: dict[str, Tensor], *outputs: str) -> bytes:
    """The module as a graph whose first axis is the batch. `inputs` are examples, by name."""
    module, examples = copy.deepcopy(module).cpu().eval(), tuple(tensor.cpu() for tensor in inputs.values())
    file: Any = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):  # the tracing exporter is deprecated, but keeps an LSTM as one node
        torch.onnx.export(
            module,
            examples,
            file,
            input_names=list(inputs),
            output_names=list(outputs),
            dynamic_axes={name: {0: "batch"} for name in (*inputs, *outputs)},
            opset_version=18,
            dynamo=False,
        )
    graph = onnx.load_from_string(file.getvalue())
    results = module(*examples)
    for output, result in zip(graph.graph.output, results if len(outputs) > 1 else [results], strict=True):
        for axis, size in zip(output.type.tensor_type.shape.dim[1:], result.shape[1:], strict=True):
            axis.dim_value = size  # the tracer leaves some of these unknown
    return bytes(graph.SerializeToString())


def to_npy(array: NDArray[Any]) -> bytes:
    file = io.BytesIO()
    np.save(file, array, allow_pickle=False)
    return file.getvalue()
