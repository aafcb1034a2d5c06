"""A table's keys, as numbers, names or characters, turned into legacy `keyCode` numbers."""

import re
import unicodedata
from collections import Counter
from string import ascii_lowercase, digits

import numpy as np
import pandas as pd

from stillyou.lab.hints import Numbering
from stillyou.lab.recordings.cells import refuse, refuse_rows
from stillyou.verifiers.keys.keymap import KEYS

UNKNOWN = 0
SPACE = 32
NO_PROSE = 145  # Scroll Lock, which stands for any key that types nothing
NOT_UNDERSTOOD = 0.05  # of presses may have a name that is not listed here, and are scored on their timing alone

# Characters are placed as on a US keyboard.
_PAIRS = {186: ";:", 187: "=+", 188: ",<", 189: "-_", 190: ".>", 191: "/?", 192: "`~", 219: "[{", 220: "\\|", 221: "]}"}
_PAIRS |= {222: "'\"", SPACE: " \xa0", 8: "\b\x7f", 9: "\t", 13: "\r\n", 27: "\x1b"}
_PAIRS |= {ord(digit): digit + shifted for digit, shifted in zip(digits, ")!@#$%^&*(", strict=True)}
_PAIRS |= {ord(letter.upper()): letter for letter in ascii_lowercase}
_CHARACTERS = {character: code for code, pair in _PAIRS.items() for character in pair}

# What browsers, pynput, `keyboard`, Linux, X11 and Windows call the keys, less any prefix, side and punctuation.
_SPELLINGS = {
    UNKNOWN: "unidentified unknown none nan null process dead intlbackslash intlro intlyen 102nd",
    8: "backspace back bksp bcksp bs",
    9: "tab",
    13: "enter return newline",
    16: "shift shiftkey shft",
    17: "control controlkey ctrl",
    18: "alt menu option",
    20: "capslock caps capital",
    27: "escape esc",
    SPACE: "space spacebar",
    33: "pageup pgup prior",
    34: "pagedown pgdn next",
    37: "left arrowleft",
    38: "up arrowup",
    39: "right arrowright",
    40: "down arrowdown",
    46: "delete del",
    49: "exclam",
    48: "parenright",
    57: "parenleft",
    91: "meta os cmd command win windows super",
    186: "semicolon colon oem1",
    187: "equal equals plus",
    188: "comma",
    189: "minus underscore",
    190: "period dot",
    191: "slash question oem2",
    192: "backquote grave tilde oem3",
    219: "bracketleft leftbrace openbrackets oem4",
    220: "backslash pipe oem5",
    221: "bracketright rightbrace closebrackets oem6",
    222: "quote apostrophe quotes quotedbl oem7",
    225: "altgraph altgr isolevel3shift",
}
_NAMES: dict[str, int] = {
    **{name.lower(): NO_PROSE for name in KEYS if isinstance(name, str) and not name.endswith(("Left", "Right"))},
    **{f"key{letter}": ord(letter.upper()) for letter in ascii_lowercase},
    **{f"{prefix}{digit}": ord(digit) for prefix in ("d", "digit") for digit in digits},
    **{f"{prefix}{digit}": 96 + int(digit) for prefix in ("kp", "numpad") for digit in digits},
    **{name: code for code, names in _SPELLINGS.items() for name in names.split()},
}
_WRAPPED = re.compile(r"u?'(.+)'|\"(.+)\"|\[(.+)\]|<(.+)>|(?:keycode|key|vk|kc)[._](.+)", re.DOTALL)
_SIDE_BEFORE, _SIDE_AFTER = re.compile(r"^(left|right|l|r|oem)"), re.compile(r"(left|right|l|r)$")
_ESCAPES = {r"\n": "\n", r"\r": "\r", r"\t": "\t", r"\b": "\b", r"\x08": "\b", "\\\\": "\\", "\r\n": "\n"}


def _named(name: str) -> int | None:
    """None if the name is not understood. Letters of other alphabets are keys whose place is unknown."""
    if len(name := unicodedata.normalize("NFC", _ESCAPES.get(name, name))) <= 1:
        return _CHARACTERS.get(name, UNKNOWN)
    if wrapped := _WRAPPED.fullmatch(name):
        return _named(wrapped[wrapped.lastindex or 0])
    words = re.sub(r"[\W_]", "", name)
    return _NAMES.get(words, _NAMES.get(_SIDE_BEFORE.sub("", words), _NAMES.get(_SIDE_AFTER.sub("", words))))


def _rows(*rows: tuple[int, str]) -> dict[int, int]:
    """From each row's first number and its keys; `?` is a number that stands for no key of prose."""
    names = {number: name for first, row in rows for number, name in enumerate(row.split(), first)}
    return {number: _named(name) or UNKNOWN for number, name in names.items() if name != "?"}


_LETTERS = " ".join(ascii_lowercase)
_EVDEV = _rows(
    (1, "esc 1 2 3 4 5 6 7 8 9 0 - = bs tab q w e r t y u i o p [ ] enter ctrl a s d f g h j k l ; ' ` shiftleft \\"),
    (44, "z x c v b n m , . / shiftright ? alt space caps"),
    (86, "102nd"),
    (97, "controlright ? ? altright"),
    (125, "metaleft metaright"),
)
_NUMBERINGS: dict[Numbering, dict[int, int]] = {
    "keycode": {number: number for number in range(1, 256)},
    "ascii": {number: _named(chr(number).lower()) or UNKNOWN for number in range(1, 0x3000)}
    | {number: number for number in (16, 17, 18, 20)},  # tables of characters keep the key codes of modifiers
    "evdev": _EVDEV,
    "x11": {number + 8: code for number, code in _EVDEV.items()},
    "macos": _rows(
        (0, "a s d f h g z x c v 102nd b q w e r y t 1 2 3 4 6 5 = 9 7 - 8 0 ] o u [ i p enter l j ' k ; \\ , / n m ."),
        (48, "tab space ` bs ? esc metaright metaleft shiftleft caps alt ctrl shiftright altright controlright"),
    ),
    "usb": _rows(
        (4, f"{_LETTERS} 1 2 3 4 5 6 7 8 9 0 enter esc bs tab space - = [ ] \\ \\ ; ' ` , . / caps"),
        (224, "ctrl shiftleft alt metaleft controlright shiftright altright metaright"),
    ),
    "android": _rows(
        (29, f"{_LETTERS} , . alt altright shiftleft shiftright tab space ? ? ? enter bs ` - = [ ] \\ ; ' /"),
        (113, "ctrl controlright caps ? metaleft metaright"),
    ),
}

# Roughly the percentage of each key in prose, in any language that is written in Latin letters.
_SHARES = {" ": 16, "e": 10, "taoin": 6, "srh": 5, "ld": 3.5, "cumwfgyp": 2, "bvk.,": 1}
_PROSE = {_CHARACTERS[key]: share for keys, share in _SHARES.items() for key in keys}
_LIKE_PROSE, _UNLIKE_PROSE = 45, 30  # percent of presses that are spread over the keys as in prose
_MANY_KEYS = 18  # that are each pressed often: too many for a keypad or a game


def _likeness(presses: Counter[int], numbering: Numbering) -> float:
    shares: Counter[int] = Counter()
    for number, count in presses.items():
        shares[_NUMBERINGS[numbering].get(number, UNKNOWN)] += count
    return sum(min(share, 100 * shares[key] / presses.total()) for key, share in _PROSE.items())


def _check_numbering(presses: Counter[int]) -> None:
    """Every numbering uses the same small numbers, but only the right one makes them into prose."""
    likeness = {numbering: _likeness(presses, numbering) for numbering in _NUMBERINGS}
    best = max(likeness, key=likeness.__getitem__)
    if likeness[best] > max(_LIKE_PROSE, likeness["keycode"] + 1.2):  # Delete alone is no sign of ASCII's full stop
        raise refuse(f"the key codes look like {best} numbers, not a browser's keyCode; if so, give --codes {best}")
    if likeness["keycode"] < _UNLIKE_PROSE and sum(200 * n > presses.total() for n in presses.values()) >= _MANY_KEYS:
        raise refuse(f"the key codes do not look like a browser's keyCode; give --codes {'|'.join(likeness)}")


def key_codes(column: pd.Series, numbering: Numbering | None) -> tuple[pd.Series, pd.Series]:
    """Each row's code, and a label that a press shares with its release even where the code is unknown."""
    at, distinct = pd.factorize(column, use_na_sentinel=False)
    counts = np.bincount(at)
    names = ["" if pd.isna(cell) else (str(cell).strip() or str(cell)[:1]).lower() for cell in distinct]
    swallowed = np.array(["\n" in name and len(name) > 2 for name in names])
    refuse_rows(pd.Series(swallowed[at], column.index), 'a quote opens a cell and runs on; save the key " as """"')
    lettered = any(len(name) == 1 and name.isalpha() for name in names)  # then a lone digit is that digit's key
    numbers = {name: _number(name) for name in names if _is_number(name) and not (lettered and len(name) == 1)}
    if not numbering and not lettered:
        presses: Counter[int] = Counter()
        for name, count in zip(names, counts.tolist(), strict=True):
            if numbers.get(name):
                presses[numbers[name]] += count
        if presses:
            _check_numbering(presses)
    codes = [_numbered(numbers[name], numbering) if name in numbers else _named(name) for name in names]
    if lettered and SPACE not in codes and "" in names and counts[names.index("")] > NOT_UNDERSTOOD * len(at):
        codes[names.index("")] = SPACE  # a blank, which something on the way has trimmed
    strange = pd.Series(np.array([code is None for code in codes])[at], column.index)
    if strange.mean() > NOT_UNDERSTOOD:
        advice = "give KeyboardEvent.code names, keyCode numbers or characters, and leave unknown keys empty"
        refuse_rows(strange, f"this key and {strange.mean():.0%} of all are not understood; {advice}")
    # A key may go down as "A" and come up as "a", while the two Shift keys share a code.
    labels = [str(code) if code in _PAIRS else name * (name != "0") for name, code in zip(names, codes, strict=True)]
    known = np.array([code or UNKNOWN for code in codes], np.int32)
    return pd.Series(known[at], column.index), pd.Series(pd.Categorical(labels).take(at), column.index)


def _is_number(name: str) -> bool:
    return bool(re.fullmatch(r"-?\d{1,9}([.,]0+)?|\d([.,]\d+)?e\+0?\d|0x[\da-f]{1,7}", name))


def _number(name: str) -> int:
    return int(name, 16) if "x" in name else int(float(name.replace(",", ".")))


def _numbered(number: int, numbering: Numbering | None) -> int:
    if numbering in (None, "keycode"):
        return max(number, UNKNOWN)
    return _NUMBERINGS[numbering].get(number, NO_PROSE if number > 0 else UNKNOWN)
