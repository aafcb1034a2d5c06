"""The pointer in the lab. Its unit is a second of use, in which a pause counts as one second at most."""

from collections.abc import Iterator
from typing import Any, ClassVar

import pandas as pd

from stillyou.lab.people import Sizes
from stillyou.lab.recordings import payloads
from stillyou.lab.signals.study import Study
from stillyou.verifiers.pointer.assess import IDLE

ENROLMENT = 600  # seconds of use


class PointerStudy(Study):
    message_size, hop_size = 2, 1
    activity = "use of the pointer"
    why_unscored: ClassVar = {IDLE: "the pointer hardly moves", "": "the pointer is scored in stretches of 10 s of use"}

    sample_size, most_tested = 15, 40
    sizes = Sizes("samples of 15 s", (2, 4, 8, 16, 32), 32)
    needs = "two people, each with a minute of pointer use"

    per, per_amount = "8 hours of use", 8 * 3600.0
    delay_unit, patience = "s of use", 180
    alarms_need = "people with 10 minutes of use to enrol and 3 later ones"

    def messages(self, rows: pd.DataFrame, size: float) -> Iterator[payloads.Message]:
        return payloads.pointer(rows, size)

    def pieces(self, rows: pd.DataFrame) -> list[dict[str, Any]]:
        return super().pieces(rows)[:-1]  # the last is short

    def parted(self, rows: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame] | None:
        used = payloads.seconds_of_use(rows["t"].to_numpy())
        return (rows[used < ENROLMENT], rows[used >= ENROLMENT]) if used[-1] >= ENROLMENT + self.patience else None
