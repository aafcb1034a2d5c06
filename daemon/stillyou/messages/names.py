"""The names of devices, users and tokens, which must be fit for topics."""

import re

from stillyou.messages.wire import BadMessage

NAME = re.compile(r"[a-z0-9_-]{1,64}")


def check_names(*names: str) -> None:
    for name in names:
        if not NAME.fullmatch(name):
            raise BadMessage(
                "bad_name", f"{name[:70]!r} is no name: use 1 to 64 of the characters a-z, 0-9, '_' and '-'"
            )
