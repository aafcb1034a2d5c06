"""Each publisher's own files give what an independent conversion of them gave."""

import numpy as np
import pandas as pd
import pytest

import rigs
from stillyou import BadMessage
from stillyou.lab.recordings import read


def published(name):
    return read([rigs.shared(f"data/as-published/{name}")]).table


def converted(name, subjects):
    return pd.read_parquet(rigs.shared(f"data/{name}.parquet"), filters=[("subject", "in", list(subjects))])


@pytest.mark.parametrize(("name", "people"), [("aalto", 4), ("klicke", 2)])
def test_typing(name, people):
    ours, columns = published(name), ["subject", "code", "down", "up"]
    assert ours["subject"].nunique() == people
    theirs = converted(f"keys/{name}", ours["subject"].unique())
    assert sorted(ours[columns].to_numpy(int).tolist()) == sorted(theirs[columns].to_numpy(int).tolist())


def test_cmu():
    ours = published("cmu")
    theirs = converted("pin/cmu", [2]).head(440)
    assert ours[["entry", "code"]].to_numpy().tolist() == theirs[["entry", "code"]].to_numpy().tolist()
    assert np.allclose(ours[["down", "up"]], theirs[["down", "up"]])


def test_svc2004():
    ours = published("svc2004")
    theirs = converted("signature/svc2004", [1]).query("sample in [1, 2, 21]")
    assert ours.to_numpy().tolist() == theirs[ours.columns].to_numpy().tolist()


def test_a_cut_svc2004_file_is_refused(tmp_path):
    (tmp_path / "U1S1.TXT").write_text("3\n10 20 0 0\n11 21 10 1\n")
    with pytest.raises(BadMessage, match="that many lines"):
        read([tmp_path])


def test_hands():
    kind, photos = read([rigs.shared("data/hands")])
    assert (kind, len(photos), photos["subject"].nunique(), photos["side"].nunique()) == ("grip", 163, 21, 4)
