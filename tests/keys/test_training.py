"""`stillyou train keys`, for a few steps on a few real people."""

import json

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from rigs import shared
from stillyou.cli.train import app
from stillyou.demo.typist import Typist
from stillyou.verifiers.keys import load
from stillyou.verifiers.keys.cutter import stack
from stillyou.verifiers.keys.verifier import cut_whole
from stillyou.verifiers.model import SHIPPED, Model

torch = pytest.importorskip("torch")
pytest.importorskip("onnx")

from stillyou.lab.training import loop  # noqa: E402
from stillyou.lab.training.keys import recipe  # noqa: E402
from stillyou.lab.training.keys.network import Encoder  # noqa: E402
from stillyou.messages.keys import Keys  # noqa: E402


@pytest.fixture(scope="module")
def people(tmp_path_factory):
    table = pd.read_parquet(shared("data/keys/villani.parquet"))
    path = tmp_path_factory.mktemp("recordings") / "people.parquet"
    table[table.subject.isin(table.subject.unique()[:24])].groupby("subject").head(1500).to_parquet(path)
    return path


def train(people, out, *options):
    arguments = ["keys", str(people), "--out", str(out), "--steps", "6", "--batch", "8", *options]
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    return json.loads(result.stdout) | {"said": result.stderr}


@pytest.mark.parametrize("options", [("--size", "32"), ("--recipe", "paper", "--size", "2")], ids=["shipped", "paper"])
def test_each_recipe_makes_a_model_that_serves(people, tmp_path, options):
    assert train(people, tmp_path, *options)["people_trained_on"] == 21
    verifier = load(Model.load(tmp_path))
    first, *others = verifier.encode([Typist(style).message(110) for style in (0, 1, 2)])
    assert np.isfinite(verifier.score(verifier.enroll([first]), others)).all()
    assert not list(tmp_path.glob("unfinished-*"))


def test_interrupted_training_resumes_to_the_same_model(people, tmp_path, monkeypatch):
    train(people, tmp_path / "whole")
    batch, calls = recipe._batch, []

    def interrupted(*arguments):
        calls.append(None)
        if len(calls) == 4:
            raise InterruptedError
        return batch(*arguments)

    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(recipe, "_batch", interrupted)
    with pytest.raises(InterruptedError):
        train(people, tmp_path / "resumed")
    assert "resumes at step 3 of 6" in train(people, tmp_path / "resumed")["said"]
    assert len(calls) == 6 + 1
    assert Model.load(tmp_path / "resumed").id == Model.load(tmp_path / "whole").id


def test_fine_tuning_changes_only_the_encoder_and_keeps_it_good(people, tmp_path):
    figures = train(people, tmp_path, "--recipe", "fine-tune")
    tuned, shipped = Model.load(tmp_path), Model.load(SHIPPED / "keys")
    assert [name for name in shipped.files if tuned.files[name] != shipped.files[name]] == ["encoder.onnx"]
    assert figures["eer"] < figures["eer_before"] + 3 < 13


def test_training_goes_on_from_a_base_and_calibrates_on_other_people(people, tmp_path):
    figures = train(people, tmp_path, "--base", str(SHIPPED / "keys"), "--calibrate-on", str(people))
    assert figures["eer"] < 13
    verifier = load(Model.load(tmp_path))
    first, own, other = verifier.encode([Typist(style, seed).message(300) for style, seed in [(0, 0), (0, 1), (1, 1)]])
    ratios = verifier.score(verifier.enroll([first]), [own, other])
    assert ratios[0] > 0 > ratios[1]


def test_the_shipped_weights_are_the_shipped_graph():
    (encoder := Encoder(128).eval()).load_state_dict(torch.load(SHIPPED / "keys/encoder.pt"))
    hops = cut_whole(Keys(**Typist(0).message(60)))
    exact, in_integers = encoder(torch.tensor(stack(hops))).detach().numpy(), load().signal.embed(hops)
    assert np.linalg.norm(exact - in_integers) < 0.12 * np.linalg.norm(exact)
    assert exact[:, -2:] == pytest.approx(in_integers[:, -2:])


def test_what_cannot_be_trained_is_refused_before_anything_is_lost(people, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(Exception, match="is not empty"):
        train(people, tmp_path)
    pd.read_parquet(people).head(4500).to_parquet(few := tmp_path / "few.parquet")
    with pytest.raises(Exception, match="needs about 30 people"):
        train(few, tmp_path / "model")
