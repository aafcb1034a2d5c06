"""What a pointer did, and with which button: as our numbers, or in the words that loggers use."""

import pandas as pd

from stillyou.lab.recordings.cells import refuse_rows, texts
from stillyou.messages.pointer import LEFT, MIDDLE, MOVE, NO_BUTTON, PRESS, RELEASE, RIGHT, WHEEL

_WORDS = {
    "kind": {
        MOVE: r"0|(mouse|pointer)?(moved?|motion|drag|dragged)",
        PRESS: r"1|(mouse|pointer|button)?(down|press|pressed)",
        RELEASE: r"2|(mouse|pointer|button)?(up|release|released)",
        WHEEL: r"3|(mouse)?(wheel|scroll|scrolled)",
    },
    "button": {
        NO_BUTTON: r"0|none|nobutton|na|nan|null|scroll|",
        LEFT: r"1|(button|btn)?left",
        RIGHT: r"2|(button|btn)?right",
        MIDDLE: r"\d+|(button|btn)?(middle|x\d?|xbutton\d?|back|forward|side|extra)",  # and any further one
    },
}
_ALLOWED = {"kind": "move, press, release or wheel", "button": "none, left, right or middle"}


def numbered(column: pd.Series) -> pd.Series:
    """The column `kind` or `button`, with the numbers of `in/pointer`."""
    at, distinct = pd.factorize(column, use_na_sentinel=False)
    words = texts(pd.Series(distinct)).fillna("").str.lower().str.replace(r"[\W_]", "", regex=True)
    meanings = pd.Series(-1, words.index)
    for meaning, pattern in reversed(_WORDS[str(column.name)].items()):
        meanings[words.str.fullmatch(pattern)] = meaning
    found = meanings.take(at).set_axis(column.index)
    refuse_rows(found < 0, f"{column.name} must be {_ALLOWED[str(column.name)]}, or 0 to 3 for these")
    return found
