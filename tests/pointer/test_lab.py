"""Pointer recordings in the lab: read, replayed and trained on."""

import json

import pandas as pd
import pytest
from typer.testing import CliRunner

from stillyou.cli import app
from stillyou.demo.hand import Hand
from stillyou.lab import recordings
from stillyou.messages.wire import BadMessage
from stillyou.verifiers import pointer
from stillyou.verifiers.model import Model

HOP_SECONDS = 10
SAPIMOUSE = "client timestamp,button,state,x,y\n"
ROWS = "NoButton,Move,3,4", "Left,Pressed,3,4", "NoButton,Drag,5,4", "Left,Released,5,4", "Scroll,Down,0,0"
FILES = {
    "own": "t,x,y,kind,button\n0,3,4,0,0\n20,3,4,1,1\n40,5,4,0,0\n60,5,4,2,1\n80,0,0,3,0\n",
    "words": "Time (s);X;Y;Event;Button\n0;3;4;mousemove;\n0,02;3;4;mousedown;Button.left\n0,04;5;4;move;\n"
    "0,06;5;4;MouseUp;left\n0,08;0;0;wheel;\n",
    "browser": "timeStamp,type,pageX,pageY,clientX,clientY,button\n0,mousemove,9,9,3,4,\n20,mousedown,9,9,3,4,left\n"
    "40,mousemove,9,9,5,4,\n60,mouseup,9,9,5,4,left\n80,wheel,9,9,0,0,\n",
    "logger": "time,mouse_x,y pos,action,button\n0,3,4,0,0\n20,3,4,1,1\n40,5,4,0,0\n60,5,4,2,1\n80,0,0,3,0\n",
    "sapimouse": SAPIMOUSE + "".join(f"{20 * n},{row}\n" for n, row in enumerate(ROWS)),
    "balabit": "record timestamp," + SAPIMOUSE + "".join(f"0,{n / 50},{row}\n" for n, row in enumerate(ROWS)),
}


def used(subject, style, seconds, session=0):
    return pd.DataFrame(Hand(style, 10 * subject + session).message(seconds)).assign(subject=subject, session=session)


def run(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    return [json.loads(line) for line in result.stdout.splitlines()]


@pytest.mark.parametrize("form", FILES)
def test_each_form_reads_alike(form, tmp_path):
    (path := tmp_path / "mouse.csv").write_text(FILES[form])
    table = recordings.read([path], "pointer").table[["t", "x", "kind", "button"]]
    assert table.T.to_numpy().tolist() == [[0, 20, 40, 60, 80], [3, 3, 5, 5, 0], [0, 1, 0, 2, 3], [0, 1, 0, 1, 0]]


def test_an_unknown_kind_is_refused_by_its_row(tmp_path):
    (path := tmp_path / "mouse.csv").write_text(FILES["own"].replace("40,5,4,0", "40,5,4,click"))
    with pytest.raises(BadMessage, match="row 4: kind must be move, press, release or wheel"):
        recordings.read([path])


def test_a_table_of_positions_alone_is_told_what_it_lacks(tmp_path):
    (path := tmp_path / "mouse.csv").write_text("t,x,y\n0,3,4\n20,5,4\n")
    with pytest.raises(BadMessage, match="pointer needs t, x, y, kind, and this lacks kind"):
        recordings.read([path])


def test_replay_shows_the_trust_falling_and_the_alarm(tmp_path):
    pd.concat([used(1, 0, 600), used(2, 1, 200)]).to_csv(path := tmp_path / "study.csv", index=False)
    told = [(moment["subject"], moment["type"]) for moment in run("replay", path, "--json")]
    assert told.index(("1", "enrolled")) < told.index(("2", "score")) < told.index(("2", "reauth"))


@pytest.mark.parametrize(
    ("seconds", "why"), [(6, f"stretches of {HOP_SECONDS} s of use"), (60, "it needs more use of the pointer")]
)
def test_replay_says_why_a_short_recording_does_not_enrol(seconds, why, tmp_path):
    used(1, 0, seconds).to_csv(path := tmp_path / "study.csv", index=False)
    assert run("replay", path, "--json")[-1]["detail"].endswith(why)


@pytest.mark.parametrize("command", ["replay", "evaluate"])
def test_fractions_of_a_screen_are_not_taken_for_a_pointer_at_rest(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    study = pd.concat([used(1, 0, 90), used(2, 1, 90)])
    study.assign(x=study["x"] / 4000, y=study["y"] / 4000).to_csv("study.csv", index=False)
    result = CliRunner().invoke(app, [command, "study.csv"])
    assert result.exit_code == 1 and "fractions of a screen" in f"{result.output} {result.exception}"


def test_training_gives_a_model_that_tells_people_apart(tmp_path):
    pytest.importorskip("onnx")
    study = pd.concat(used(subject, subject, 50, session) for subject in range(9) for session in (0, 1))
    study.to_parquet(path := tmp_path / "study.parquet")
    (figures,) = run("train", "pointer", path, "--out", tmp_path / "model")
    assert figures["people"] == 9
    verifier = pointer.load(Model.load(tmp_path / "model"))
    enrolled, *later = verifier.encode([Hand(style, seed).message(60) for seed, style in enumerate((0, 0, 1), 100)])
    owner, stranger = verifier.score(verifier.enroll([enrolled]), later)
    assert owner > stranger
