"""Whether the screen counts as locked, from all that claims to hold it. No I/O."""

from collections.abc import Set


class Covers:
    """A cover is logind's hint, a screensaver or a locker. The session can feign each, and leave it on for good."""

    def __init__(self) -> None:
        self.believed: frozenset[str] = frozenset()
        self._suspects: frozenset[str] = frozenset()
        self._false: frozenset[str] = frozenset()

    @property
    def new(self) -> frozenset[str]:
        """Those that have come since `suspect`."""
        return self.believed - self._suspects

    def suspect(self) -> None:
        """Before locking. If another lock can take the screen and be unlocked, the present ones were not holding it."""
        self._suspects = self.believed

    def see(self, present: Set[str], *, unlocked: bool = True) -> None:
        """`unlocked` is false if whatever has gone is known to have failed."""
        if unlocked and self.new - present:
            self._false |= self._suspects
        self._false &= present
        self._suspects &= present
        self.believed = frozenset(present - self._false)
