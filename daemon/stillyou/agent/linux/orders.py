"""What the guard and its helper in the session say to each other, one line of JSON at a time."""

from msgspec import Struct

from stillyou.agent.platform import Notice

OWN_LOCKER = "own"  # among the covers, the locker that the helper started


class Attach(Struct, tag=True):
    """The first order."""

    kind: str
    display: str
    lock_command: tuple[str, ...]


class Show(Struct, tag=True):
    notice: Notice | None


class RunLocker(Struct, tag=True):
    pass


class Prompt(Struct, tag=True):
    """Open or close a terminal in which polkit can ask for the password."""

    open: bool


class OpenPage(Struct, tag=True):
    url: str


class Check(Struct, tag=True):
    pass


Order = Attach | Show | RunLocker | Prompt | OpenPage | Check


class Seen(Struct, tag=True):
    """Covers are what may be holding the screen: lockers and screensavers."""

    process: int
    covers: frozenset[str]
    locker_failed: str | None = None  # why the helper's own has just ended, if not by an unlock


class Pressed(Struct, tag=True):
    button: str


class Checked(Struct, tag=True):
    faults: dict[str, str | None]


Word = Seen | Pressed | Checked
