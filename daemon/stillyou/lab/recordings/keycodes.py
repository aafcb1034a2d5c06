"""A table's keys, as numbers, names or characters, turned into the codes of `in/keys`."""

from string import ascii_uppercase, digits

import numpy as np
import pandas as pd

from stillyou.lab.recordings.cells import refuse
from stillyou.verifiers.keys.keymap import KEYS

UNKNOWN = 0

# Characters are placed as on a US keyboard.
_PAIRS = {186: ";:", 187: "=+", 188: ",<", 189: "-_", 190: ".>", 191: "/?", 192: "`~", 219: "[{", 220: "\\|", 221: "]}"}
_CHARACTERS = {
    **{letter.lower(): ord(letter) for letter in ascii_uppercase},
    **{
        character: ord(digit)
        for digit, shifted in zip(digits, ")!@#$%^&*(", strict=True)
        for character in digit + shifted
    },
    **{character: code for code, pair in (_PAIRS | {222: "'\""}).items() for character in pair},
}
_NAMES: dict[str, int | str] = {
    **{name.lower(): name for name in KEYS if isinstance(name, str)},
    "shift": 16,
    "control": 17,
    "ctrl": 17,
    "alt": 18,
    "altgraph": 225,
    "meta": 91,
    "os": 91,
    "space": 32,
    "backspace": 8,
    "enter": 13,
    "return": 13,
    "capslock": 20,
    "tab": 9,
    "unidentified": UNKNOWN,
    "process": UNKNOWN,
    "dead": UNKNOWN,
    "": UNKNOWN,
}


def key_codes(column: pd.Series) -> pd.Series:
    """Numbers are legacy key codes, unless the column holds letters: then a lone digit is that digit's key."""
    if column.dtype.kind in "iuf":
        return column.where(column.between(0, 2**31), UNKNOWN).fillna(UNKNOWN).astype(np.int32)
    at, distinct = pd.factorize(column.astype(str).fillna(""))
    names = [str(name).strip().lower() if name != " " else "space" for name in distinct]
    typed = any(len(name) == 1 and name.isalpha() for name in names)
    codes = [_code(name, typed) for name in names]
    if np.array([code is None for code in codes])[at].mean() > 0.5:
        raise refuse("most keys are not understood; give KeyboardEvent.code names, keyCode numbers or characters")
    return pd.Series([code or UNKNOWN for code in codes]).take(at).set_axis(column.index)


def _code(name: str, typed: bool) -> int | str | None:
    number = name.removesuffix(".0")
    if number.isdecimal() and len(number) < 10 and not (typed and len(name) == 1):
        return int(number)
    return _NAMES.get(name, _CHARACTERS.get(name, UNKNOWN if len(name) == 1 else None))
