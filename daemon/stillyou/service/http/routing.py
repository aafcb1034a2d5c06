"""A route is an annotated function: its signature says how a request is read, and what OpenAPI says of it."""

import inspect
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import msgspec

from stillyou.service.http.daemon_parts import DaemonParts
from stillyou.service.http.watch import Watch
from stillyou.service.operator import Operator
from stillyou.service.store.database import Database
from stillyou.service.store.tokens import OPERATORS, Bearer

F = TypeVar("F", bound=Callable[..., Any])

PASSWORD = "password"  # the scope of a device that gives its name and password
FULL, READ, DEVICE = ("full",), OPERATORS, (PASSWORD, "device")
SMALL_BODY = 16 * 1024


class Done(msgspec.Struct):
    """Nothing more to say."""


class Request(msgspec.Struct, forbid_unknown_fields=True):
    """A body in which a misspelt field is an error."""


@dataclass(frozen=True)
class Call:
    """Who is asking, and what a handler may use."""

    daemon: DaemonParts
    operator: Operator
    watch: Watch
    bearer: Bearer
    secret: str
    address: str  # of the daemon, for links

    @property
    def database(self) -> Database:
        return self.operator.database

    @property
    def by(self) -> str:
        return f"token:{self.bearer.name}"


@dataclass
class Route:
    """A plain handler runs in a thread. `cost` is what a call takes of its caller's allowance."""

    method: str
    path: str
    scopes: Collection[str]
    handler: Callable[..., Any]
    cost: int
    limit: int

    @cached_property
    def signature(self) -> inspect.Signature:
        return inspect.signature(self.handler)

    @cached_property
    def body(self) -> Any:
        """The type of the parameter `body`, if there is one; `bytes` are passed on unread."""
        return self.signature.parameters["body"].annotation if "body" in self.signature.parameters else None

    @cached_property
    def parameters(self) -> type[msgspec.Struct]:
        """The others, which come from the path or the query."""
        fields = [
            (name, its.annotation, msgspec.NODEFAULT if its.default is its.empty else its.default)
            for name, its in self.signature.parameters.items()
            if name not in ("call", "body")
        ]
        return msgspec.defstruct("Parameters", fields, kw_only=True, forbid_unknown_fields=True)


class Routes(list[Route]):
    def __call__(self, line: str, scopes: Collection[str], cost: int = 1, limit: int = SMALL_BODY) -> Callable[[F], F]:
        def add(handler: F) -> F:
            method, path = line.split()
            self.append(Route(method, path, scopes, handler, cost, limit))
            return handler

        return add
