"""The published methods on the same table, each under its own protocol."""

from collections.abc import Callable

import pandas as pd

from stillyou.lab.metrics import Figures
from stillyou.lab.published import pin, signature
from stillyou.lab.recordings import Recordings
from stillyou.messages.wire import BadMessage

# method -> its comparison, and what that takes
PUBLISHED: dict[str, tuple[Callable[[pd.DataFrame], Figures], str]] = {
    "pin": (pin.classifiers, "7 people with 8 whole entries of each PIN"),
    "signature": (signature.spectra, "6 people, each with 18 signatures with pressure, and forgeries"),
}


def run(recordings: Recordings) -> Figures:
    if recordings.kind not in PUBLISHED:
        return {}
    compare, needs = PUBLISHED[recordings.kind]
    try:
        return {name: round(figure, 3) for name, figure in compare(recordings.table).items()}
    except (ValueError, LookupError, ZeroDivisionError):  # their text may quote samples
        raise BadMessage("too_little", f"the published {recordings.kind} methods take at least {needs}") from None
