"""Problems that an operator can act on. Their text is shown as it is, without a traceback."""


class Problem(Exception):
    pass


class NotFound(Problem):
    pass


class StoreError(Problem):
    """The database is damaged, full, busy or out of reach."""
