"""What loggers and phone apps really save is read like a clean table, or refused with the option that reads it."""

import re
import shutil

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rigs
from rigs.tables import lines, run, saved, typing, walking
from stillyou import BadMessage
from stillyou.lab.hints import Hints
from stillyou.lab.recordings import read

TEXT = "the owner sat down, and wrote a short note to her friend in the north. it was about nothing at all. " * 2
ROWS = {"qwertyuiop": 16, "asdfghjkl": 30, "zxcvbnm,.": 44, " ": 57}
EVDEV = {key: first + at for row, first in ROWS.items() for at, key in enumerate(row)}
MACOS = dict(zip("asdfhgzxcv?bqweryt", range(18), strict=True)) | {"o": 31, "u": 32, "i": 34, "p": 35, "l": 37}
MACOS |= {"n": 45, "m": 46, ",": 43, ".": 47, " ": 49}
DOWN = 1000 + np.cumsum(np.random.default_rng(0).integers(110, 300, len(TEXT)))
TYPED = pd.DataFrame(
    {"code": [{",": 188, ".": 190}.get(key, ord(key.upper())) for key in TEXT], "down": DOWN, "up": DOWN + 105}
)


def got(folder, table, name="recording.csv", **hints):
    table.to_csv(folder / name, index=False)
    return read([folder / name], hints=Hints(**hints)).table


def same_typing(found, shift=0):
    assert found["code"].tolist() == TYPED["code"].tolist()
    assert np.allclose(found[["down", "up"]] - shift, TYPED[["down", "up"]], atol=0.01, rtol=0)


def spelled(letter, space, comma, period):
    return TYPED.assign(code=[{" ": space, ",": comma, ".": period}.get(key) or letter(key) for key in TEXT])


def events(table, down="down", up="up"):
    both = [table.assign(event=word, time=table[name]) for name, word in (("down", down), ("up", up))]
    return pd.concat(both).drop(columns=["down", "up"]).sort_values("time", kind="stable")


@pytest.mark.parametrize(
    ("numbering", "number"),
    [
        ("ascii", ord),
        ("ascii", lambda key: ord(key.upper())),
        ("evdev", EVDEV.get),
        ("x11", lambda key: EVDEV[key] + 8),
        ("macos", MACOS.get),
        ("usb", lambda key: hex({" ": 44, ",": 54, ".": 55}.get(key, ord(key) - 93))),
        ("android", lambda key: {" ": 62, ",": 55, ".": 56}.get(key, ord(key) - 68)),
    ],
)
def test_other_numbers_for_keys_are_named_and_then_read(tmp_path, numbering, number):
    table = TYPED.assign(code=[*map(number, TEXT)])
    with pytest.raises(BadMessage, match=f"give --codes {numbering}$"):
        got(tmp_path, table)
    same_typing(got(tmp_path, table, codes=numbering))


def test_numbers_of_no_known_kind_are_refused_but_a_keypad_is_not(tmp_path):
    with pytest.raises(BadMessage, match="do not look like a browser's keyCode"):
        got(tmp_path, TYPED.assign(code=TYPED["code"] + 4000))
    keypad = TYPED.assign(code=96 + TYPED.index % 10)
    assert got(tmp_path, keypad)["code"].tolist() == keypad["code"].tolist()


@pytest.mark.parametrize(
    "table",
    [
        spelled(str, " ", ",", "."),
        spelled(str, "Key.space", ",", ".").replace(r"^(.)$", r"'\1'", regex=True),
        spelled(lambda key: f"KEY_{key.upper()}", "KEY_SPACE", "KEY_COMMA", "KEY_DOT"),
        spelled(str, "space", "comma", "period"),
        spelled(str.upper, "[SPACE]", "Oemcomma", "Oem_Period"),
        spelled(str, " ", ",", ".").replace(" ", ""),
        TYPED.rename(columns={"code": "Key Code", "down": "pressTime", "up": "release_time"}),
        TYPED.assign(key=list(TEXT)).rename(columns={"code": "keyCode"}),
        TYPED.assign(up=105).rename(columns={"up": "Dwell (ms)"}),
        TYPED.assign(down=DOWN / 1000, up=TYPED["up"] * 1000).rename(columns={"down": "down [s]", "up": "up_us"}),
        TYPED.assign(**{name: pd.to_datetime(TYPED[name], unit="ms") for name in ("down", "up")}),
        TYPED.assign(**{name: pd.to_datetime(TYPED[name], unit="ms").dt.time for name in ("down", "up")}),
        TYPED.assign(hand=["left" if key in "qwertasdfgzxcvb" else "right" for key in TEXT], shift=TYPED.index == 9),
        events(TYPED),
        events(TYPED, "KeyDown", "KeyUp").iloc[::-1],
        events(TYPED, "press", "release").sample(frac=1, random_state=0),
        events(TYPED, 1, 0).rename(columns={"event": "value"}),
        events(TYPED, 0, 1).rename(columns={"event": "direction"}),
        events(TYPED, True, False).rename(columns={"event": "pressed"}),
        pd.concat([events(TYPED, "keydown", "keyup"), events(TYPED, "keypress", "mousemove")]).sort_values("time"),
    ],
)
def test_a_loggers_words_read_like_ours(tmp_path, table):
    same_typing(got(tmp_path, table))


def test_json_lines_and_a_header_that_is_written_again(tmp_path):
    events(TYPED).to_json(tmp_path / "log.jsonl", orient="records", lines=True)
    (tmp_path / "log.csv").write_text(TYPED[:50].to_csv(index=False) + TYPED[50:].to_csv(index=False))
    for name in ("log.jsonl", "log.csv"):
        same_typing(read([tmp_path / name]).table)


def test_presses_find_their_releases(tmp_path):
    log = """up enter 0, down shift 100, down A 200, up shift 250, up a 290, down é 400, down ü 450, up é 500, up ü 560,
        down b 700, down b 1200, down b 1230, up b 1250, down c 1400, down d 1500, up d 1580, down c 1700, up c 1790"""
    table = pd.DataFrame([row.split() for row in log.split(",")], columns=["event", "key", "time"])
    assert got(tmp_path, table)[["code", "down", "up"]].fillna(-1).to_numpy().tolist() == [
        *([16, 100, 250], [65, 200, 290], [0, 400, 500], [0, 450, 560]),
        *([66, 700, 1250], [67, 1400, -1], [68, 1500, 1580], [67, 1700, 1790]),
    ]


@settings(max_examples=30)
@given(st.lists(st.tuples(st.sampled_from("abc"), st.integers(20, 300), st.integers(5, 900)), min_size=1, max_size=30))
def test_any_overlapping_strokes_survive_as_events(tmp_path_factory, strokes):
    rows, now, free = [], 0, {}
    for key, wait, hold in strokes:
        now = max(now + wait, free.get(key, 0) + 1)
        free[key] = now + hold
        rows.append([ord(key.upper()), now, free[key]])
    table = pd.DataFrame(rows, columns=["code", "down", "up"])
    found = got(tmp_path_factory.mktemp("events"), events(table), codes="keycode", time_unit="ms")
    assert found[["code", "down", "up"]].to_numpy().tolist() == rows


def test_a_pins_events_are_paired_within_each_entry(tmp_path):
    pins = TYPED[:12].assign(entry=np.arange(12) // 4, code=list("0047") * 3)
    assert got(tmp_path, events(pins)).equals(got(tmp_path, pins.astype({"down": int, "up": float})))


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        (events(TYPED).query("event == 'down'"), "most presses have no release"),
        (events(TYPED, "hunter2"), "row 2: event must say whether"),
        (events(TYPED.assign(code=0)), "most rows name no key"),
        (TYPED.assign(up=105), "--column hold=up"),
        (TYPED.assign(up=TYPED["up"] * 1000), "give all times in one unit"),
        (spelled(str, "hunter2", ",", "."), "row 5: this key and 2.% of all are not understood"),
        (TYPED.drop(columns="up"), "keys needs code, down, up, and this lacks up"),
        (TYPED.set_axis(["hunter2", "gedrückt", "gelöst"], axis=1), "lacks the columns .*keys: code, down, up"),
        (events(TYPED).set_axis(["t", "down", "1000"], axis=1), "it has no header"),
    ],
)
def test_what_cannot_be_read_is_named_without_a_key(tmp_path, table, cause):
    with pytest.raises(BadMessage, match=cause) as refusal:
        got(tmp_path, table)
    assert "hunter2" not in str(refusal.value)


def test_a_bare_quote_does_not_swallow_the_rows_after_it(tmp_path):
    (path := tmp_path / "log.csv").write_text('key,down,up\n",0,90\na,200,290\n",400,490\n' + "b,600,690\n" * 50)
    with pytest.raises(BadMessage, match="row 2: a quote opens a cell"):
        read([path])


@pytest.mark.parametrize("arrange", [lambda rows: rows, lambda rows: rows.sort_values("down", kind="stable")])
@pytest.mark.parametrize(("heading", "names"), [("proband", ["anna", "ben"]), ("pid", [0, 1])])
def test_people_are_never_merged(tmp_path, heading, names, arrange):
    table = arrange(pd.concat(TYPED.assign(**{heading: name}) for name in names))
    with pytest.raises(BadMessage, match=f"--column subject={heading}; .* --column subject=$"):
        got(tmp_path, table)
    assert got(tmp_path, table, columns={"subject": heading})["subject"].unique().tolist() == names
    assert got(tmp_path, table, columns={"subject": ""})["subject"].unique().tolist() == ["recording"]


@pytest.mark.parametrize(("unit", "per_ms"), [("s", 1e-3), ("us", 1000), ("ns", 10**6)])
def test_other_units_of_time_are_named_and_then_read(tmp_path, unit, per_ms):
    start, walk = 1_729_000_000_007, walking("owner", 0, 10)
    typed = TYPED.assign(down=(start + DOWN) * per_ms, up=(start + TYPED["up"]) * per_ms)
    walked = walk.assign(t=(start + walk["t"].astype(int)) * per_ms)
    for table in (typed, events(typed), walked):
        with pytest.raises(BadMessage, match=f"not milliseconds; if so, give --time-unit {unit}$"):
            got(tmp_path, table)
    same_typing(got(tmp_path, typed, time_unit=unit), start)
    assert np.allclose(got(tmp_path, walked, time_unit=unit)["t"] - start, walk["t"].astype(int), atol=0.01)


def test_the_commands_take_the_options(tmp_path):
    table = typing("owner", 0, 1200)
    theirs = table.assign(down=table["down"] / 1000, up=table["up"] / 1000).set_axis([*"abcd", "session"], axis=1)
    options = [f"--column={name}={heading.upper()}" for name, heading in zip(table.columns, "abcd", strict=False)]
    ours = lines("replay", saved(tmp_path / "ours.csv", table))
    assert lines("replay", saved(tmp_path / "theirs.csv", theirs), *options, "--time-unit", "s") == ours
    for option, cause in {"day=who": "no column 'who'", "pressed=a": "'pressed' is none of"}.items():
        with pytest.raises(BadMessage, match=cause):
            run("replay", tmp_path / "ours.csv", "--column", option)


@pytest.mark.parametrize("name", ["bbmas", "neuroqwerty", "villani"])
def test_no_real_sitting_is_taken_for_another_numbering_or_unit(tmp_path, name):
    table = pd.read_parquet(rigs.shared(f"data/keys/{name}.parquet"), filters=[("subject", "<", 25)])
    for number, (_, rows) in enumerate(table.query("session == session.min()").groupby("subject")):
        rows.head(20 * (1 + number)).to_parquet(tmp_path / f"{number}.parquet")
    assert read([tmp_path]).table["subject"].nunique() == table.query("session == session.min()")["subject"].nunique()


WALK = walking("owner", 0, 10)


def phyphox(folder, name, quantity, unit, sensor="a", **options):
    axes = {f"{quantity}{axis} ({unit})": WALK[sensor + axis.lower()] for axis in ("xyz" if quantity else "XYZ")}
    pd.DataFrame({"Time (s)": WALK["t"] / 1000} | axes).to_csv(folder / name, index=False, **options)
    return folder / name


def same_walk(found, sensor="accel", shift=0):
    rows = found[found["sensor"] == sensor]
    assert np.allclose(rows["t"] - shift, WALK["t"], atol=0.01, rtol=0)
    assert np.allclose(rows[["x", "y", "z"]], WALK[[sensor[0] + axis for axis in "xyz"]], atol=1e-6)


@pytest.mark.parametrize("saving", [{}, {"sep": ";", "decimal": ",", "float_format": "%.9E"}, {"sep": "\t"}])
@pytest.mark.parametrize("quantities", [("Acceleration ", "Gyroscope "), ("", "")])
def test_phyphox_exports(tmp_path, quantities, saving):
    (folder := tmp_path / "walk").mkdir()
    alone = phyphox(folder, "Accelerometer.csv", quantities[0], "m/s^2", **saving)
    same_walk(read([alone]).table)
    phyphox(folder, "Gyroscope.csv", quantities[1], "rad/s", "g", **saving)
    (folder / "Location.csv").write_text("Time (s),Latitude (°)\n0,1\n")
    (folder / "meta").mkdir()
    log = pd.DataFrame({"event": ["START", "PAUSE"], "experiment time": [0.0, 1e6], "system time": [1.7e9, 1.8e9]})
    log.to_csv(folder / "meta" / "time.csv", index=False, **saving)
    for path in (folder, type(folder)(shutil.make_archive(tmp_path / "walk", "zip", folder))):
        same_walk(found := read([path]).table, shift=1.7e12)
        same_walk(found, "gyro", shift=1.7e12)


@pytest.mark.parametrize(
    ("name", "quantity", "unit"),
    [
        ("Raw Data.csv", "Linear Acceleration ", "m/s^2"),
        ("Linear Accelerometer.csv", "", "m/s^2"),
        ("Magnetometer.csv", "Magnetic field ", "µT"),
    ],
)
def test_a_phyphox_export_says_what_it_lacks(tmp_path, name, quantity, unit):
    for path in (phyphox(tmp_path, name, quantity, unit), tmp_path):
        with pytest.raises(BadMessage, match="phyphox export lacks acceleration with gravity"):
            read([path])


def test_ones_own_table_may_have_an_apps_file_name_and_other_units(tmp_path):
    units = {"a": (" (g)", 9.80665), "g": (" (deg/s)", np.pi / 180)}
    axes = [name for name in WALK if re.fullmatch("[ag][xyz]", name)]
    table = pd.DataFrame({"t": WALK["t"]} | {n + units[n[0]][0]: WALK[n] / units[n[0]][1] for n in axes})
    assert np.allclose(got(tmp_path, table, "Accelerometer.csv")[axes], WALK[axes])
    assert np.allclose(read([tmp_path]).table[axes], WALK[axes])
