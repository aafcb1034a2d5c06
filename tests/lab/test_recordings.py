"""Tables as people really save them."""

import json

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stillyou import BadMessage
from stillyou.lab.playback import BREAK, DAY, takes
from stillyou.lab.recordings import payloads, read, read_all

CLEAN = "subject,session,code,down,up\nzoë,1,KeyA,1000.5,1090\nzoë,1,Comma,1200,\nzoë,1,KeyB,1400,1480.25\n"
ROWS = [["zoë", 1, 65, 1000.5, 1090], ["zoë", 1, 188, 1200, -1], ["zoë", 1, 66, 1400, 1480.25]]


def table(folder, text, name="recording.csv"):
    (path := folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return read([path]).table


def rows(found):
    return found[["subject", "session", "code", "down", "up"]].fillna(-1).to_numpy().tolist()


def lines_of(text, order):
    return "".join(text.splitlines(keepends=True)[at] for at in order)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", ";").replace(".", ","),
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", ",,\n,,,,,,\n\n"),
        "Typing study\n\n" + CLEAN,
        CLEAN.replace("subject,session,code,down,up", "User ID,SESSION,Key,Down (ms),up_ms"),
        CLEAN.replace("KeyA", "keya").replace("1200,", "1200,NA").replace(",1,", ",1.0,"),
        CLEAN.replace("zoë", "zoe\u0308", 1),
        "\n".join('"' + line.replace(",", '","') + '"' for line in CLEAN.splitlines()),
        lines_of(CLEAN, [0, 3, 2, 1]),
        CLEAN + "Total,3,,3600.5,2570.25\n",
        CLEAN.replace(",1,KeyA", ",1.00E+00,6.5E+01"),
        CLEAN.replace(",", " ").replace("1200 ", "1200 NA") + "  \n",
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, text):
    assert rows(table(tmp_path, text)) == ROWS


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no header"),
        (CLEAN.encode("utf-16"), "saved as UTF-8"),
        (CLEAN.replace("code", "Taste"), "keys needs code, down, up, and this lacks code; give --column code="),
        (lines_of(CLEAN, [1, 2, 3]), "no header"),
        (lines_of(CLEAN, [0]), "no rows"),
        (CLEAN.replace("1200", "hunter2"), "row 3: down is not a plain number"),
        ("title\n" + CLEAN.replace("1200", ""), "row 4: down is empty"),
        (CLEAN.replace("1200", "inf"), "row 3: down is infinite"),
        (CLEAN.replace("1400", '"1,400"'), "row 4: down: save plain numbers"),
        ("code;down;up\nKeyA;900;990\nKeyB;1.200;1.290\n", "row 3: down: save plain numbers"),
        (CLEAN.replace("1480.25", "1480,25"), "row 4 has more cells"),
        (CLEAN.replace("1000.5", "1000,5"), "row 2 has more cells"),
        (CLEAN.replace("Comma", '"'), "row 3 has more cells than the header, or an unclosed quote"),
        (CLEAN.replace("zoë,1,Comma", ",1,Comma"), "row 3: subject is empty"),
        (CLEAN.replace("zoë,1,Comma", "Zoë,1,Comma"), "row 3: subject differs"),
        (CLEAN.replace("zoë", "1.23457E+11"), "row 2: a spreadsheet has rounded subject"),
        (CLEAN.replace("session", "down"), "two columns stand for down"),
        (CLEAN.replace("session", "day").replace(",1,", ",01/02/2026,"), "YYYY-MM-DD"),
        ("code,down,up\n65,1.2,1.29\n66,1.4,1.48\n", "look like seconds"),
        ("code,down,up\n65,1.47194E+12,1.47194E+12\n", "a spreadsheet has rounded"),
        ("code,down,up\nhunter2,100,190\n", "row 2: this key and 100% of all are not understood"),
        ("code,down,up\n65,100,\n", "no key has a release"),
        ("t,ax,ay,az,gx\n0,0,0,9.8,0\n", "gx, gy, gz"),
        ("sample,t,x,y,genuine\n1,0,1,1,hunter2\n", "row 2: genuine must be"),
    ],
)
def test_a_refusal_names_the_cause_and_quotes_nothing(tmp_path, text, cause):
    with pytest.raises(BadMessage, match=cause) as refusal:
        table(tmp_path, text)
    assert "recording.csv" in str(refusal.value)
    assert not any(word in str(refusal.value) for word in ("hunter2", "KeyA", "Comma"))


@given(st.lists(st.tuples(st.integers(0, len(CLEAN)), st.sampled_from(list(',;"\n\r\0.-e9 é')))))
def test_a_damaged_table_is_read_or_refused(tmp_path_factory, changes):
    text = CLEAN
    for at, character in changes:
        text = text[:at] + character + text[at + 1 :]
    try:
        found = table(tmp_path_factory.mktemp("damaged"), text)
    except BadMessage as refusal:
        assert "Key" not in str(refusal).replace("KeyboardEvent", "")
    else:
        assert found["down"].notna().all()


def test_parquet_reads_like_csv_and_a_damaged_one_is_refused(tmp_path):
    table(tmp_path, CLEAN).convert_dtypes().rename(columns=str.upper).to_parquet(path := tmp_path / "typing.parquet")
    assert rows(read([path]).table) == ROWS
    with pytest.raises(BadMessage, match="damaged, or not Parquet"):
        table(tmp_path, path.read_bytes()[:-20], "cut.parquet")
    with pytest.raises(BadMessage, match="it is missing"):
        read([tmp_path / "absent.parquet"])


def test_characters_become_key_codes(tmp_path):
    keys = ["a", "A", "1", "?", '" "', "Backspace", "Shift", "é"]
    text = "key,down,up\n" + "".join(f"{key},{200 * at},{200 * at + 90}\n" for at, key in enumerate(keys))
    assert table(tmp_path, text)["code"].tolist() == [65, 65, 49, 191, 32, 8, 16, 0]


def test_folders_name_people_and_files_are_their_sessions(tmp_path):
    for name, code in {"owner/day10.csv": 67, "owner/day2.csv": 66, "guest.csv": 65, "owner/README.txt": 0}.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(f"code,down,up\n{code},0,90\n" if code else "notes")
    (tmp_path / "chart.png").touch()
    found = read([tmp_path]).table
    assert found[["subject", "day", "code"]].to_numpy().tolist() == [
        ["guest", 0, 65],
        ["owner", 0, 66],
        ["owner", 1, 67],
    ]


def test_two_studies_are_not_merged_into_one(tmp_path):
    table(tmp_path, CLEAN, "first.csv")
    table(tmp_path, CLEAN.replace(",1,", ",2,"), "second.csv")
    assert read([tmp_path]).table["session"].tolist() == [1, 1, 1, 2, 2, 2]
    table(tmp_path, CLEAN, "third.csv")
    with pytest.raises(BadMessage, match="hold the same subject and session"):
        read([tmp_path])


def test_each_method_gets_its_own_table(tmp_path):
    table(tmp_path, CLEAN)
    pins = table(tmp_path, "text,session,entry,code,down,up\n0012,1,1,0,0,90\n0012,2,1,0,0,80\n", "pins.csv")
    assert pins[["text", "entry", "code"]].to_numpy().tolist() == [["0012", 0, "0"], ["0012", 1, "0"]]
    assert [found.kind for found in read_all([tmp_path])] == ["pin", "keys"]
    with pytest.raises(BadMessage, match="found pin and keys recordings, but keys is needed"):
        read([tmp_path], "keys")


def test_an_unnamed_pin_is_known_by_its_characters(tmp_path):
    pins = table(tmp_path, "entry,code,down,up\n1,4,0,90\n1,2,200,290\n2,4,0,90\n2,7,200,290\n")
    assert pins["text"].tolist() == ["42", "42", "47", "47"]


def test_both_layouts_of_motion_give_the_same_messages(tmp_path):
    wide = table(tmp_path, "t,ax,ay,az,gx,gy,gz\n0,1,2,9,.1,.2,.3\n20,3,4,9,,,\n1000,5,6,9,.4,.5,.6\n")
    long = "sensor,t,x,y,z\naccel,0,1,2,9\naccel,20,3,4,9\naccel,1000,5,6,9\nGyro,0,.1,.2,.3\nGyro,1000,.4,.5,.6\n"
    first, second = [message.payload for message in payloads.motion(wide, 1)]
    assert [message.payload for message in payloads.motion(table(tmp_path, long), 1)] == [first, second]
    assert first["accel"] == {"t": [0, 20], "x": [1, 3], "y": [2, 4], "z": [9, 9]}
    assert (first["gyro"]["t"], second["gyro"]["x"]) == ([0], [0.4])


def test_pauses_follow_the_days_and_then_the_clock():
    sessions = {"session": [0, 1, 2, 3], "day": [0, 0, 0, 2], "down": [5000, 65_000, 0, 0]}
    found = list(takes("keys", pd.DataFrame(sessions).assign(subject="owner", code=65, up=float("nan"))))
    assert [take.pause for take in found] == [BREAK, 60, BREAK, 2 * DAY]
    assert json.loads(found[0].messages[0].data) == {"code": [65], "down": [5000], "up": [None]}
