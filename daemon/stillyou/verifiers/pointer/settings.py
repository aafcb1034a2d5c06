"""A pointer model's `model.json`: all that gives its scores their meaning."""

from typing import Literal

from msgspec import Struct


class View(Struct, frozen=True):
    """One part of an embedding. Its unit is how much one person's hops differ in the training set."""

    spread: list[float]  # how much people differ, as a variance for each dimension
    in_score: float  # what its likelihood ratio counts in a sample's score
    in_doubt: float  # and in doubt
    own_in_doubt: float  # what its distance from the owner, by the owner's own scatter, counts in doubt


class Settings(Struct, frozen=True):
    format: Literal["pointer-1"]
    hop_ms: int
    views: dict[str, View]
    drift: float  # a variance: how far a person's mean moves from one task to the next
    usual: float  # the suspicion that an owner raises as a rule: no doubt
    alarm: float  # the suspicion that is a doubt of 1
