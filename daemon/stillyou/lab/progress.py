"""How long work shows its progress."""

from collections.abc import Iterable, Sequence
from typing import Protocol, TypeVar

from rich.console import Console
from rich.progress import track

T = TypeVar("T")


class Track(Protocol):
    def __call__(self, items: Sequence[T], doing: str) -> Iterable[T]: ...


def untracked(items: Sequence[T], doing: str) -> Iterable[T]:
    return items


def on_stderr(items: Sequence[T], doing: str) -> Iterable[T]:
    """A bar on a terminal, and a line in a log."""
    console = Console(stderr=True)
    if console.is_terminal:
        return track(items, doing, console=console, transient=True)
    console.print(f"{doing} ({len(items)})", highlight=False)
    return items
