"""`stillyou demo`."""


def demo() -> None:
    """Watch the real daemon catch a simulated intruder."""
    from stillyou.demo import show

    show.main()
