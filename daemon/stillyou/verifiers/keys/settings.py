"""A typing model's `model.json`: all that gives its scores meaning."""

from typing import Literal

from msgspec import Struct


class Settings(Struct, frozen=True, forbid_unknown_fields=True):
    """Models of the first release have no such file, and get these defaults. So a default must never change."""

    # The format stands for what all models share, as they judge the same hops: the strokes and their keys.
    format: Literal["stillyou-keys-1"] = "stillyou-keys-1"
    hop: Literal[24] = 24  # strokes

    # A span's log-likelihood ratio
    crowd_sharpness: float = 12.0  # of the soft maximum over the cohort
    usual_steadiness: float = 0.38  # what is assumed of an owner whose template is still small
    # Added where only one side has key codes. Without them Shift and the arrows pass for strokes, unlike in training.
    code_lenience: float = 1.5
    codeless_lenience: float = 0.0  # added where either side lacks them: commands and games then pass for prose
    touch_lenience: float = 2.0  # added on touch screens, from which there was no typing to train or calibrate on

    # A verdict
    spans: tuple[int, ...] = (1, 2, 4, 8, 16)  # the counts of last hops that are pooled and judged, longest last
    # The ratio at which a span of each weight alarms. A short one catches a stranger quickly but must be sure,
    # since any owner types an odd hop; a long one catches a look-alike.
    alarm_at: tuple[tuple[float, float], ...] = ((0, -16), (1, -6.4), (2, -5), (4, -3.6), (8, -2.1), (16, -0.7))
    # Searches and forms are typed unlike prose. How much lower the ratio that alarms is, by how much more fragmented
    # a span is than its template. It stays at the last value, since an intruder can choose to type in fragments.
    fragment_lenience: tuple[tuple[float, float], ...] = ((0, 0),)
    per_doubt: float = 6.0  # of the ratio; an owner is usually a little further than this from an alarm
    familiar: float = 4.0  # the ratio that a whole window needs to teach its template; less lets look-alikes teach it

    # A template
    enrol: float = 28  # the weight of hops that completes it
    most: float = 80  # the weight that it learns at most
    follow_rate: float = 0.15  # of the way to a familiar span
    leash: float = 0.35  # how far it may stray from what was verified, as a share of its length
