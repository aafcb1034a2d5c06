"""A pointer model's `model.json`: all that gives its scores their meaning."""

from typing import Literal

from msgspec import Struct


class View(Struct, frozen=True, kw_only=True):
    """One part of an embedding. Its unit is how much one person's hops differ in the training set."""

    usual: float  # the median of an owner's distance in a whole window,
    range: float  # its standard deviation,
    in_doubt: float  # and what it counts in doubt
    distance_in_score: float  # what it counts in a single sample's score,
    ratio_in_score: float  # and what the likelihood ratio counts there
    spread: tuple[float, ...] = ()  # how much people differ, as a variance for each dimension


class Settings(Struct, frozen=True, kw_only=True):
    format: Literal["pointer-1"]
    hop_ms: int

    # A distance
    noise: float  # a dimension counts half if people differ in it by this variance
    shrinkage: float  # of the owner's covariance, towards one that is the same in all directions
    z_norm: float  # how far the threshold follows the owner's distance from the crowd
    least_weight: float  # of a view that is judged

    # A verdict, in standard deviations of an owner's suspicion
    spans: tuple[int, ...]  # the counts of last hops that are pooled and judged, longest last
    lenience: tuple[tuple[float, float], ...]  # what a span of so many hops is excused
    youth: tuple[tuple[float, float], ...]  # and a template of so many: a young one has seen little of its owner's work
    calm: float  # a doubt of 0
    alarm: float  # a doubt of 1
    familiar: float  # under which all spans of a whole window must stay, by a mature template, to speak for the owner

    # A template
    enrol: float  # the weight of hops that completes it
    most: float  # the weight that it learns at most

    views: dict[str, View]
