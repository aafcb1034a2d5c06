"""A signature on an even clock, free of its size, place and sample rate."""

from functools import cached_property
from typing import Self

import numpy as np

from stillyou.messages.samples import UNUSABLE, Signature
from stillyou.messages.wire import BadMessage, Payload, decode
from stillyou.verifiers.answers import Array

STEP_MS = 15
FEWEST_STEPS, MOST_STEPS = 30, 800  # the step gives way beyond these
LONGEST_LIFT_MS = 200  # how long a pen stays in the air is mostly chance
FINER = 3  # points are first placed this many to a step, so that smoothing sees those of a fast device
SMOOTHING = 0.9  # steps
THINNEST = 0.01  # of its length; anything flatter is a line


def _standardised(values: Array) -> Array:
    result: Array = (values - values.mean(0)) / (values.std(0) + 1e-9)
    return result


def resampled(values: Array, at: Array, count: int) -> Array:
    """`count` evenly spaced rows, from rows at the given positions."""
    grid = np.linspace(at[0], at[-1], count)
    return np.stack([np.interp(grid, at, column) for column in values.T], 1)


def _smoothed(values: Array, deviation: float) -> Array:
    reach = round(3 * deviation)
    kernel = np.exp(-0.5 * (np.arange(-reach, reach + 1) / deviation) ** 2)
    return np.stack(
        [np.convolve(np.pad(column, reach, "edge"), kernel / kernel.sum(), "valid") for column in values.T], 1
    )


def _pressure(signature: Signature) -> Array:
    """NaN throughout where the device has none, or makes a constant one up."""
    pressure = np.array(signature.pressure or [None] * len(signature.t), float)
    felt = pressure[pressure > 0]
    return np.fmax(pressure, 0) if felt.size and np.ptp(felt) > 0 else np.full_like(pressure, np.nan)


def instants(signature: Signature) -> tuple[Array, Array]:
    """The times in order, and one row of x, y and pressure for each."""
    times, rows, counts = np.unique(signature.t, return_inverse=True, return_counts=True)
    columns = signature.x, signature.y, _pressure(signature)
    return times, np.stack([np.bincount(rows, column) / counts for column in columns], 1)


class Trace:
    def __init__(self, points: Array, duration_ms: float) -> None:
        self.points, self.duration_ms = points, duration_ms  # x, y and pressure at each step

    @classmethod
    def read(cls, sample: Payload) -> Self:
        times, points = instants(decode(sample, Signature))
        clock = np.cumsum(np.minimum(np.diff(times, prepend=times[0]), LONGEST_LIFT_MS))
        steps = int(np.clip(clock[-1] / STEP_MS, FEWEST_STEPS, MOST_STEPS))
        points = _smoothed(resampled(points, clock, steps * FINER), SMOOTHING * FINER)[::FINER]
        points[:, :2] -= points[:, :2].mean(0)
        length, breadth = np.linalg.svd(points[:, :2], compute_uv=False) / np.sqrt(steps)
        if not breadth > max(THINNEST * length, 1e-12):
            raise BadMessage(UNUSABLE, "a dot or a straight line is no signature")
        points[:, :2] /= np.hypot(length, breadth)
        return cls(points, float(times[-1] - times[0]))

    @cached_property
    def movement(self) -> Array:
        """What is aligned: velocity, speed, direction, turning, and acceleration along and across the line."""
        vx, vy = np.gradient(self.points[:, :2], axis=0).T
        speed = np.hypot(vx, vy)
        cos, sin = np.array([vx, vy]) / (speed + 0.1 * speed.mean())
        turning = cos * np.gradient(sin) - sin * np.gradient(cos)
        scaled = _standardised(np.stack([vx, vy, speed, np.gradient(speed), turning, turning * speed], 1))
        return np.column_stack([scaled, 1.4 * cos, 1.4 * sin])

    @cached_property
    def details(self) -> Array:
        """What is compared once aligned: place, pressure, and its change."""
        return _standardised(np.column_stack([self.points, np.gradient(self.points[:, 2])]))

    @cached_property
    def pressure(self) -> float:
        return float(self.points[:, 2].mean())
