"""The names of devices, users and tokens, which must be fit for topics."""

import re
import unicodedata
from collections.abc import Iterator
from itertools import count

from stillyou.messages.wire import BadMessage

NAME = re.compile(r"[a-z0-9_-]{1,64}")
HOST_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,55}")  # which a device may be given, and keeps as its label


def check_names(*names: str) -> None:
    for name in names:
        if not NAME.fullmatch(name):
            raise BadMessage(
                "bad_name", f"{name[:70]!r} is no name: use 1 to 64 of the characters a-z, 0-9, '_' and '-'"
            )


def names_for(*labels: str) -> Iterator[str]:
    """Names for what people call something, the best first: one from each label, and then the last with numbers."""
    name = ""
    for label in labels:
        letters = unicodedata.normalize("NFKD", label.casefold()).encode("ascii", "ignore").decode()
        if fit := re.sub(r"[^a-z0-9_]+", "-", letters)[:56].strip("-"):
            yield (name := fit)
    if not name:
        yield (name := "unnamed")
    yield from (f"{name}-{number}" for number in count(2))


def group_name(label: str) -> str:
    """A group is in no topic, so it keeps its letters. Case and spacing do not matter."""
    return " ".join(unicodedata.normalize("NFKC", label).casefold().split())
