import json
import re
import stat

import numpy as np
import pandas as pd
import pytest

import rigs
import stillyou
from rigs.tables import lines, run, saved, typing, walking
from stillyou.decision.models import Models
from stillyou.lab import evaluation
from stillyou.lab.evaluation.errors import Trial, errors
from stillyou.lab.metrics import equal_error_rate
from stillyou.lab.people import halves
from stillyou.lab.recordings import Recordings, read
from stillyou.lab.signals import STUDIES
from stillyou.service.errors import Problem
from stillyou.verifiers.signals import SIGNALS

HOSTILE = "<script>alert(1)</script>"


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    """Two of the people are twins, and one types like someone else on the second day."""
    folder = tmp_path_factory.mktemp("evaluate")
    people = [typing(name, style, 1200, 500) for name, style in [("first", 0), (HOSTILE, 0), ("third", 1)]]
    changeable = [typing("changeable", 2, 1200), typing("changeable", 4, 500).assign(session=1)]
    shown = run("evaluate", saved(folder / "study.csv", *people, *changeable), "--out", folder / "report.html")
    [figures] = json.loads((folder / "report.json").read_text())["evaluations"]
    return folder, shown, figures


def test_it_finds_who_is_bothered_and_who_slips_through(report):
    _, shown, figures = report
    relaxed, balanced, strict = figures["alarms"]["presets"]
    assert [share["subject"] for share in balanced["worst_served"]] == ["changeable"]
    assert {"first", HOSTILE} <= {share["subject"] for share in balanced["never_caught"]}
    assert (balanced["owners"], balanced["attacks"]) == (4, 12)
    assert strict["median_delay"]["value"] <= relaxed["median_delay"]["value"]
    assert figures["comparisons"][0]["errors"]["worst_served"][0]["subject"] == "changeable"
    assert "1 of 4" in shown


@pytest.mark.parametrize("content", ['{"mine": 1}', '["evaluations"]', "notes"])
def test_the_figures_replace_no_other_file(tmp_path, content):
    (other := tmp_path / "study.json").write_text(content)
    with pytest.raises(Problem, match=r"would replace .*study\.json"):
        run("evaluate", tmp_path / "study.csv", "--out", tmp_path / "study.html")
    assert other.read_text() == content


def test_the_figures_replace_earlier_ones(report, tmp_path):
    (figures := tmp_path / "report.json").write_bytes((report[0] / "report.json").read_bytes())
    pair = saved(tmp_path / "pair.csv", typing("owner", 0, 300), typing("guest", 1, 300))
    run("evaluate", pair, "--out", tmp_path / "report.html")
    assert json.loads(figures.read_text())["evaluations"][0]["comparisons"][0]["people"] == 2


def test_the_scores_of_each_trial_give_the_same_figures(tmp_path):
    saved(tmp_path / "study.csv", typing("=1+1", 0, 600), typing("twin", 0, 600), typing("guest", 1, 600))
    for _ in range(2):  # they replace earlier ones, which are not taken for a recording
        [figures] = lines("evaluate", tmp_path, "--out", tmp_path / "report.html", "--scores", tmp_path / "scores.csv")
    scores, [comparison] = pd.read_csv(tmp_path / "scores.csv"), figures["comparisons"]
    assert set(scores["owner"]) == {"'=1+1", "twin", "guest"}
    assert scores["genuine"].eq(scores["owner"] == scores["subject"]).all()
    for size, rows in scores.groupby("enrolled"):
        eer = equal_error_rate(*(rows["score"][rows["genuine"] == genuine] for genuine in (1, 0)))
        assert eer == pytest.approx(comparison["by_enrolment"][str(size)], abs=1e-3)
    assert stat.S_IMODE((tmp_path / "scores.csv").stat().st_mode) == 0o600
    with pytest.raises(Problem, match=r"would replace .*study\.csv"):
        run("evaluate", tmp_path, "--out", tmp_path / "report.html", "--scores", tmp_path / "study.csv")


def test_the_lab_knows_every_signal():
    assert STUDIES.keys() == SIGNALS.keys()


def test_a_small_profile_of_motion_is_drawn_from_all_of_the_earlier_half():
    person = STUDIES["motion"].person("owner", walking("owner", 0, 200).assign(day=0, session=0))
    starts = [sample["accel"]["t"][0] for sample in person.earlier]
    assert min(starts[:10]) < 30_000 and max(starts[:10]) > 70_000
    assert max(starts) < person.later[0]["accel"]["t"][0]


def test_the_page_is_private_inert_and_holds_no_key(report):
    folder, shown, _ = report
    page = (folder / "report.html").read_text()
    assert page.count("<img") == 4
    assert "<script" not in page and "&lt;script&gt;" in page
    assert not re.search(
        "Key[A-Z]|Space", re.sub('src="[^"]*"', "", page) + shown + (folder / "report.json").read_text()
    )
    assert {stat.S_IMODE((folder / name).stat().st_mode) for name in ("report.html", "report.json")} == {0o600}


def test_batched_and_copied_devices_decide_as_the_public_engine_does(report):
    folder, _, figures = report
    people = [rows for _, rows in read([folder / "study.csv"]).table.groupby("subject", sort=False)]

    def keys_to_alarm(owner, other):
        engine, now = stillyou.Engine(), 1.8e9
        for day, person in enumerate([owner, other]):
            rows = person[person["session"] == day][["code", "down", "up"]]
            for at in range(0, len(rows), 5):
                message, now = rows.iloc[at : at + 5].to_dict("list"), now + 1
                if "reauth" in [event.type for event in engine.feed("laptop", "keys", message, now=now)]:
                    return at + 5
        return np.inf

    delays = np.array([keys_to_alarm(owner, other) for owner in people for other in people if other is not owner])
    balanced = figures["alarms"]["presets"][1]
    assert balanced["median_delay"]["value"] == np.median(delays)
    assert balanced["missed_pct"]["value"] == pytest.approx(100 * np.isinf(delays).mean(), abs=0.01)


def test_the_interval_covers_the_true_error_rate_and_widens_when_people_differ():
    random = np.random.default_rng(1)

    def eer(spread):  # unit normals 2 apart cross at 15.9 %
        trials = [
            Trial(
                n,
                random.normal(2 + spread * (-1) ** n, 1, 200),
                random.normal(0, 1, 190),
                (n + 1 + np.arange(190) % 19) % 20,
            )
            for n in range(20)
        ]
        return errors(trials, [str(n) for n in range(20)]).eer

    alike, unlike = eer(0), eer(1.5)
    assert 13 < alike.low < 15.9 < alike.high < 19
    assert unlike.high - unlike.low > 2 * (alike.high - alike.low)


def test_enrolment_and_test_never_share_a_day():
    rows = pd.DataFrame({"day": [0, 0, 0, 1], "session": [0, 1, 2, 3]})
    assert [part["session"].tolist() for part in halves(rows)] == [[0, 1, 2], [3]]


def test_motion(tmp_path):
    path = saved(tmp_path / "walks.csv", walking("first", 0, 260), walking("second", 1, 260))
    [figures] = lines("evaluate", path, "--out", tmp_path / "walks.html")
    balanced = figures["alarms"]["presets"][1]
    assert (balanced["false_alarms"], balanced["attacks"], balanced["missed_pct"]["value"]) == (0, 2, 0)
    assert [comparison["name"] for comparison in figures["comparisons"]] == ["walking"]


def test_real_answers_in_one_report(tmp_path):
    pins = pd.read_parquet(rigs.shared("data/pin/cmu.parquet")).query("subject < 12 and entry < 20")
    signatures = pd.read_parquet(rigs.shared("data/signature/svc2004.parquet")).query("subject < 4 and sample < 25")
    hands = sorted(rigs.shared("data/hands").glob("*-palmar-left"))[:5]
    files = saved(tmp_path / "pins.csv", pins), saved(tmp_path / "signatures.csv", signatures)
    pin, signature, grip = lines("evaluate", *files, *hands, "--out", tmp_path / "answers.html")
    assert pin["comparisons"][0]["errors"]["eer"]["value"] < 30
    assert [each["errors"]["eer"]["value"] < 20 for each in signature["comparisons"]] == [True, True]
    assert [each["name"] for each in grip["comparisons"]] == ["other people", "other people, with Z-norm"]
    assert "tie5Roanl" not in (tmp_path / "answers.html").read_text() + (tmp_path / "answers.json").read_text()


def test_the_published_methods_run_or_say_what_they_need():
    table = read([rigs.shared("data/signature/svc2004.parquet")]).table.query("sample < 22")
    found = evaluation.evaluate(Recordings("signature", table), 6, Models(), published=True)
    assert (found.people_found, found.people_drawn) == (40, 6)
    assert found.published["components_3_eer"] > found.comparisons[0].errors.eer.value
    with pytest.raises(stillyou.BadMessage, match="take at least 6 people"):
        evaluation.evaluate(Recordings("signature", table), 2, Models(), published=True)


def test_refusals_come_before_anything_is_written(tmp_path):
    path = saved(tmp_path / "alone.csv", typing("owner", 0, 300))
    with pytest.raises(stillyou.BadMessage, match="at least two people"):
        run("evaluate", path, "--out", tmp_path / "report.html")
    with pytest.raises(Problem, match=r"must end in \.html"):
        run("evaluate", path, "--out", path)
    assert list(tmp_path.iterdir()) == [path]
