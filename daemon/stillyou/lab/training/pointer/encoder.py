"""The encoder of one view: a wide random layer, pooled over a hop, and a projection that is fitted in closed form."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper
from scipy.linalg import eigh

from stillyou.verifiers.pointer.views import Moments

Array = NDArray[np.floating]

INPUTS_EACH = 3  # that a unit of the random layer reads
TOGETHER = 2  # hops that are pooled to measure one person's scatter, since neighbours are alike
RIDGE = 0.02
LEAST_SPREAD = 0.08  # is added: a few dozen people cannot show every way in which people differ


class Layer(NamedTuple):
    weights: Array
    biases: Array
    usual: float  # the count of moments at which a hop weighs 1; none weighs more than 2

    @classmethod
    def draw(cls, columns: Array, hops: int, units: int, rng: np.random.Generator) -> "Layer":
        """Units whose thresholds lie where these moments do."""
        shape = len(columns), units
        weights = rng.normal(size=shape) * (rng.random(shape).argsort(0) < INPUTS_EACH)
        weights /= np.linalg.norm(weights, axis=0) * np.maximum(columns.std(1), 0.01)[:, None]
        biases = rng.normal(0, 0.8, units) - columns.mean(1) @ weights
        return cls(weights.astype(np.float32), biases.astype(np.float32), columns.shape[1] / hops)

    def pool(self, moments: Moments, hops: int) -> tuple[Array, Array]:
        """Each hop's mean of every unit times the hop's weight, and that weight."""
        counts, sums = np.bincount(moments.hop_of, minlength=hops), np.zeros((hops, len(self.biases)))
        units = np.maximum(moments.columns.T @ self.weights + self.biases, 0)
        sums[counts > 0] = np.add.reduceat(units, (counts.cumsum() - counts)[counts > 0])
        damped = (counts + self.usual) / 2
        return sums / damped[:, None], counts / damped


class Person(NamedTuple):
    mean: Array
    scatter: Array  # summed over the groups of hops
    groups: int

    @classmethod
    def of(cls, pooled: Sequence[tuple[Array, Array]]) -> "Person | None":
        """From the pooled hops of each of a person's runs. None if they hold too little of this view."""
        sums, weights = (
            np.concatenate([np.add.reduceat(part, np.arange(0, len(part), TOGETHER)) for part in parts])
            for parts in zip(*pooled, strict=True)
        )
        sums, weights = sums[weights > 0], weights[weights > 0, None]
        if len(weights) < 2:
            return None
        mean = sums.sum(0) / weights.sum()
        deviations = (sums / weights - mean) * np.sqrt(weights)
        return cls(mean, deviations.T @ deviations, len(weights) - 1)


class Projection(NamedTuple):
    """Makes one person's hops vary by 1 in every dimension, and people vary by `spread`."""

    centre: Array
    matrix: Array
    spread: Array

    @classmethod
    def fit(cls, people: Sequence[Person], size: int) -> "Projection":
        means = np.array([person.mean for person in people])
        within = np.sum([person.scatter for person in people], axis=0) / sum(person.groups for person in people)
        within += RIDGE * np.trace(within) / len(within) * np.eye(len(within))
        between = np.cov(means.T)
        kept = np.linalg.eigh(within + between)[1][:, -size:]
        spread, axes = eigh(kept.T @ between @ kept, kept.T @ within @ kept)
        return cls(means.mean(0), kept @ axes, np.maximum(spread, 0) + LEAST_SPREAD)


def to_onnx(views: Mapping[str, tuple[Layer, Projection]]) -> bytes:
    """For each view the graph takes its moments as columns, and a row for each hop that marks the hop's moments."""
    nodes, inputs, constants = [], [], {"rows": np.array([1])}
    for view, (layer, projection) in views.items():
        learned = {
            "weights": layer.weights,
            "biases": layer.biases,
            "usual": np.array(layer.usual),
            "matrix": projection.matrix,
            "centre": (projection.centre @ projection.matrix)[None],
        }
        constants |= {f"{view}_{name}": array.astype(np.float32) for name, array in learned.items()}
        shapes: dict[str, list[int | str]]
        shapes = {view: [len(layer.weights), f"{view}_moments"], f"{view}_hops": ["hops", f"{view}_moments"]}
        inputs += [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape) for name, shape in shapes.items()]
        steps = [
            ("Gemm", "@ @_weights @_biases", "@_drives"),
            ("Relu", "@_drives", "@_units"),
            ("MatMul", "@_hops @_units", "@_pooled"),
            ("MatMul", "@_pooled @_matrix", "@_projected"),
            ("ReduceSum", "@_hops rows", "@_count"),
            ("Mul", "@_count @_centre", "@_offset"),
            ("Sub", "@_projected @_offset", "@_centred"),
            ("Mean", "@_count @_usual", "@_damped"),
            ("Div", "@_centred @_damped", "@_sum"),
            ("Div", "@_count @_damped", "@_weight"),
        ]
        for operator, reads, writes in steps:
            names = reads.replace("@", view).split(), [writes.replace("@", view)]
            nodes.append(helper.make_node(operator, *names, transA=1 if operator == "Gemm" else None))
    parts = [f"{view}_{part}" for part in ("sum", "weight") for view in views]
    nodes.append(helper.make_node("Concat", parts, ["embeddings"], axis=1))
    output = helper.make_tensor_value_info("embeddings", onnx.TensorProto.FLOAT, ["hops", None])
    tensors = [numpy_helper.from_array(array, name) for name, array in constants.items()]
    graph = helper.make_graph(nodes, "pointer", inputs, [output], tensors)
    return bytes(helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 18)]).SerializeToString())
