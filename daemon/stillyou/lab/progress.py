"""How long work shows its progress."""

import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from typing import Protocol, TypeVar

from rich.console import Console
from rich.progress import track

T = TypeVar("T")
LOG_EVERY = 10  # seconds


class Track(Protocol):
    def __call__(self, items: Sequence[T], doing: str) -> Iterable[T]: ...


def untracked(items: Sequence[T], doing: str) -> Iterable[T]:
    return items


def on_stderr(items: Sequence[T], doing: str) -> Iterable[T]:
    """A bar on a terminal, and else a line now and then."""
    console = Console(stderr=True)
    if console.is_terminal:
        return track(items, doing, console=console, transient=True)
    return _logged(items, doing)


def _logged(items: Sequence[T], doing: str) -> Iterator[T]:
    told = time.monotonic()
    for done, item in enumerate(items):
        if not done or time.monotonic() - told > LOG_EVERY:
            print(f"{doing}: {done} of {len(items)}" if done else f"{doing}...", file=sys.stderr)
            told = time.monotonic()
        yield item
