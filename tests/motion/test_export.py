"""Sensor Logger's CSV export."""

import shutil

import numpy as np
import pandas as pd
import pytest

from rigs import shared
from rigs.walks import EPOCH_MS, from_the_app, hops, sent, walk
from stillyou.lab.recordings import phones
from stillyou.messages.wire import BadMessage


def export(folder, platform="ios", **dialect):
    folder.mkdir(exist_ok=True)
    readings = pd.json_normalize(from_the_app(walk(8), platform)["payload"][:-1])
    readings = readings.rename(columns=lambda name: name.removeprefix("values."))
    readings["seconds_elapsed"] = (readings.time - EPOCH_MS * 10**6) / 1e9
    for name, rows in readings.groupby("name"):
        rows[["time", "seconds_elapsed", *"zyx"]].to_csv(folder / f"{name.title()}.csv", index=False, **dialect)
    (folder / "Magnetometer.csv").touch()
    (folder / "Metadata.csv").write_text("version,platform\n3,ios\n")
    return folder


@pytest.mark.parametrize("platform", ["android", "ios", "ios uncalibrated"])
@pytest.mark.parametrize("zipped", [False, True])
def test_an_export_gives_the_same_windows(tmp_path, platform, zipped):
    path = export(tmp_path / "walk", platform)
    if zipped:
        path = tmp_path / shutil.make_archive(tmp_path / "walk", "zip", tmp_path, "walk")
    assert phones.is_export(path)
    table = phones.read(path)
    assert table.t.iloc[0] == EPOCH_MS
    found, expected = (np.array([hop.samples for hop in hops(messages)], int) for messages in (sent(table), [walk(8)]))
    assert abs(found - expected).max() <= 1


def test_a_spreadsheet_s_copy_reads_the_same(tmp_path):
    saved = export(tmp_path / "saved", sep=";", decimal=",", encoding="utf-8-sig", lineterminator="\r\n")
    pd.testing.assert_frame_equal(phones.read(saved), phones.read(export(tmp_path / "clean")))


@pytest.mark.parametrize(
    ("content", "cause"),
    [("a,b\n1,2\n", "Gyroscope.csv: it lacks"), ("time,seconds_elapsed,z,y,x\n1,0,1,,1\n", "row 2: y is")],
)
def test_a_damaged_file_is_named(tmp_path, content, cause):
    (export(tmp_path) / "Gyroscope.csv").write_text(content)
    with pytest.raises(BadMessage, match=cause):
        phones.read(tmp_path)


def test_a_damaged_zip_and_one_of_two_recordings_are_refused(tmp_path):
    (tmp_path / "both").mkdir()
    for name in ("one", "two"):
        export(tmp_path / "both" / name)
    path = tmp_path / shutil.make_archive(tmp_path / "both", "zip", tmp_path / "both")
    with pytest.raises(BadMessage, match="several recordings"):
        phones.read(path)
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(BadMessage, match="damaged"):
        phones.read(path)


def test_the_real_ios_export_is_converted_from_g():
    table = phones.read(shared("data/as-published/sensor-logger-ios"))
    assert np.linalg.norm(table[table.sensor == "accel"][[*"xyz"]], axis=1).mean() == pytest.approx(9.8, abs=0.5)
    assert len(hops(sent(table, 1))) == 10


def test_the_real_export_without_gravity_names_the_cause():
    with pytest.raises(BadMessage, match="Gravity"):
        phones.read(shared("data/as-published/sensor-logger-a"))
