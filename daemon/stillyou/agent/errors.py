"""What can go wrong on a desktop."""


class Fault(Exception):
    """Its text is shown to the user as it is, and says what to do where that is known."""


class NoDialog(Fault):
    """The desktop has no way to ask for the owner's password."""
