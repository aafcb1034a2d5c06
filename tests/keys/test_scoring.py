"""The shipped model, through the verifier and the signal."""

import msgspec
import numpy as np
import pandas as pd
import pytest

import stillyou
from rigs import shared
from rigs.strokes import payload, typed
from stillyou.decision.windows import padded
from stillyou.demo.typist import Typist
from stillyou.lab.metrics import error_rates
from stillyou.verifiers.keys import load, template
from stillyou.verifiers.model import SHIPPED, BadModel, Model
from stillyou.verifiers.signal import Span

verifier = stillyou.verifier("keys")
signal = verifier.signal


def span(style, hops, seed=1, weight=1.0):
    embeddings, weights = verifier.encode([Typist(style, seed).message(24 * hops)])[0]
    return Span(embeddings, weight * weights)


def learned(style):
    return signal.absorb(None, span(style, 30, seed=0))


def verdict(templates, tested):
    return signal.judge([signal.gallery("keyboard", templates)], [padded(tested)])[0]


def test_samples_of_any_length_are_scored_and_unusable_ones_are_nan():
    profile = verifier.enroll(verifier.encode([Typist(0).message(300), payload(typed(2))]))
    samples = [Typist(0, keys).message(keys) for keys in (10, 25, 49, 2000)]
    useless = [payload(typed(3)), {"code": [], "down": [], "up": []}, payload(typed(96, text="wasd"))]
    scores = verifier.score(profile, verifier.encode(samples + useless))
    assert (scores[:4] > 0).all()
    assert np.isnan(scores[4:]).all()
    assert verifier.score(profile, verifier.encode([])).shape == (0,)


def test_a_profile_needs_a_usable_sample():
    with pytest.raises(ValueError, match="none of the samples"):
        verifier.enroll(verifier.encode([payload(typed(3))]))


def test_a_model_for_something_else_is_refused():
    with pytest.raises(BadModel, match="not one for typing"):
        load(Model.load(SHIPPED / "motion"))


def with_settings(**settings):
    return Model(signal.model.files | {"model.json": msgspec.json.encode(settings)}, "here")


@pytest.mark.parametrize("settings", [{"format": "stillyou-keys-99"}, {"hop": 32}, {"novelty": 1}])
def test_a_model_of_an_unknown_format_is_refused(settings):
    with pytest.raises(BadModel, match="cannot run the model in here"):
        load(with_settings(**settings))


def test_a_model_is_judged_by_its_own_thresholds():
    settings = msgspec.structs.asdict(signal.settings)
    laxer = load(
        with_settings(**settings | {"alarm_at": [(at, ratio - 3) for at, ratio in settings["alarm_at"]]})
    ).signal
    (lax,) = laxer.judge([laxer.gallery("keyboard", [learned(0)])], [padded(span(1, 4))])
    assert lax.doubt == pytest.approx(verdict([learned(0)], span(1, 4)).doubt - 3 / settings["per_doubt"], abs=1e-4)


def test_an_embedding_does_not_depend_on_its_batch():
    samples = [Typist(seed, seed).message(100) for seed in range(20)]
    together, alone = verifier.encode(samples)[-1], verifier.encode(samples[-1:])[0]
    assert together.embeddings == pytest.approx(alone.embeddings, abs=1e-4)


def test_a_batch_of_verdicts_is_each_one_alone():
    owners = [[learned(0)], [learned(0), learned(1), learned(2)], [learned(2), learned(0)]]
    spans = [span(1, 3), span(1, 16), span(0, 5)]
    together = signal.judge([signal.gallery("keyboard", own) for own in owners], [padded(each) for each in spans])
    for batched, own, each in zip(together, owners, spans, strict=True):
        assert batched == pytest.approx(verdict(own, each), abs=1e-4)
    assert [(each.doubt >= 1, each.template, each.familiar) for each in together] == [
        (True, 0, False),
        (False, 1, True),
        (False, 1, True),
    ]


def test_a_little_evidence_raises_no_alarm_however_odd():
    assert verdict([learned(0)], span(1, 1, weight=0.25)).doubt < 1 < verdict([learned(0)], span(1, 3)).doubt


def test_the_owners_earlier_typing_does_not_cover_for_an_intruder():
    window = Span(*map(np.concatenate, zip(span(0, 12), span(1, 4), strict=True)))
    assert verdict([learned(0)], window).doubt > 1


def test_a_template_is_the_same_however_its_hops_arrive():
    whole, grown = span(0, 12), None
    for start in range(0, 12, 4):
        grown = signal.absorb(grown, Span(*(column[start : start + 4] for column in whole)))
    assert grown == pytest.approx(signal.absorb(None, whole), rel=1e-4, abs=1e-3)


def test_following_moves_a_template_but_never_far():
    anchor = moved = learned(0)
    other = span(1, 16)
    for _ in range(100):
        moved = signal.follow(moved, anchor, other)
    before, after = (signal.scorer.direction(template.pooled(each)[0]) for each in (anchor, moved))
    assert 0.85 < before @ after < 0.99
    assert verdict([moved], span(0, 16)).doubt < 1


@pytest.mark.parametrize(("hidden", "most"), [(False, 3.5), (True, 14.0)], ids=["known codes", "unknown codes"])
def test_real_people_are_told_apart(hidden, most):
    table = pd.read_parquet(shared("data/keys/aalto.parquet")).head(60_000)
    people = []
    for _, person in list(table.assign(code=0 if hidden else table.code).groupby("subject"))[:-1]:
        sentences = (rows.head(50)[["code", "down", "up"]].to_dict("list") for _, rows in person.groupby("session"))
        people.append(verifier.encode(list(sentences)))
    trials = []
    for own in people:
        profile, others = verifier.enroll(own[:5]), [other[10] for other in people if other is not own]
        trials.append((verifier.score(profile, own[10:]), verifier.score(profile, others)))
    assert error_rates(trials)["eer"] < most


def test_owners_who_lose_their_key_codes_mostly_pass_and_others_do_not():
    table = pd.read_parquet(shared("data/keys/villani.parquet"))
    people = [[day for _, day in rows.groupby("day")] for _, rows in table.groupby("subject")]

    def alarms(owner, typist):
        engine = stillyou.Engine()
        for index, day in enumerate([*owner[:3], typist[3].assign(code=229)]):
            events = engine.feed("desk", "keys", day[["code", "down", "up"]].to_dict("list"), now=1e9 + 9000 * index)
        return "reauth" in [event.type for event in events]

    pairs = list(zip(people[1::2], people[2::2], strict=True))
    assert sum(alarms(owner, owner) for owner, _ in pairs) <= 1
    assert sum(alarms(owner, other) for owner, other in pairs) >= 23
