import numpy as np
import pytest
from matplotlib.image import imread
from msgspec import UNSET
from sklearn.linear_model import Ridge
from sklearn.preprocessing import PolynomialFeatures

import rigs
from rigs.tables import lines, run, saved, typing, walking
from stillyou import BadMessage
from stillyou.decision.models import Models
from stillyou.lab.explanation import window
from stillyou.lab.explanation.surrogate import RIDGE, Polynomial
from stillyou.lab.playback import takes
from stillyou.messages.wording import NOTHING_PLAIN, TRAITS, describe
from stillyou.verifiers.signals import SIGNALS


def test_differences_are_told_with_the_clearest_first():
    seen = {"overlap_share": (0.4, 0.2), "hold_ms": (80, 140), "interval_ms": (200, 210), "new_trait": (0, 9)}
    assert describe(seen) == "longer holds, less overlap"
    assert describe({"hold_ms": (80, 82)}) == NOTHING_PLAIN
    assert describe(UNSET) == ""


def test_every_trait_has_words():
    assert {trait for signal in SIGNALS for trait in Models().current(signal).traits} == set(TRAITS)


def test_the_polynomial_is_ridge_regression_on_all_terms_of_degree_2():
    random = np.random.default_rng(0)
    points, others = np.abs(random.normal(0, 0.1, (2, 60, 5)))
    targets, scale = np.sin(5 * points.sum(1)), np.sqrt(np.mean(points**2))
    terms = PolynomialFeatures(2, include_bias=False).fit_transform
    expected = Ridge(RIDGE).fit(terms(points / scale), targets).predict(terms(others / scale))
    assert Polynomial.fit(points, targets)(others) == pytest.approx(expected)


def test_the_surrogate_stands_in_for_the_shipped_head_on_unseen_people():
    [found] = lines("explain", "keys", rigs.shared("data/keys/villani.parquet"))
    assert (found["people_fitted"], found["people_tested"]) == (28, 27)
    assert 0.95 <= found["r2"] <= 1
    assert found["terms"][0]["effect"] < 0  # a larger difference is less alike


def test_a_surrogate_needs_people_to_test_on(tmp_path):
    with pytest.raises(BadMessage, match="at least 4 people"):
        run("explain", "keys", saved(tmp_path / "alone.csv", typing("owner", 0, 300)))


def test_the_first_walking_is_drawn(tmp_path):
    walk = walking(r"$\owner$", 0, 30).assign(session=0, day=0)
    walk.loc[walk["t"] < 10_000, ["ax", "ay", "az", "gx", "gy", "gz"]] = 9.8, 0, 0, 0, 0, 0
    chosen = window.choose(takes("motion", walk), Models().current("motion"), None)
    assert (chosen.hop.context, 12 < chosen.seconds < 18) == ("walking", True)

    path = saved(tmp_path / "walk.csv", walk)
    run("explain", "motion", path, "--out", tmp_path / "window.png")
    assert imread(tmp_path / "window.png").std() > 0.05
    with pytest.raises(BadMessage, match="from 60 s on"):
        run("explain", "motion", path, "--at", 60, "--out", tmp_path / "late.png")
