"""A route is an annotated function: its signature says how a request is read, and what OpenAPI says of it."""

import inspect
import re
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
from stillyou.service.store.trail import Operation

F = TypeVar("F", bound=Callable[..., Any])

PASSWORD = "password"  # the scope of a device that gives its name and password
FULL, READ, DEVICE = ("full",), OPERATORS, (PASSWORD, "device")
PERSON, ANYONE = ("person",), ("anyone",)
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
    operation: Operation  # for the audit trail; a handler adds whom it turns out to be about

    @property
    def database(self) -> Database:
        return self.operator.database

    @property
    def by(self) -> str:
        return self.operation.actor

    def audit(self, actor: str | None = None, action: str | None = None) -> None:
        """Record a request that is not recorded as a rule: a routine one, a device's, or one without credentials."""
        operation = self.operation
        operation.wanted, operation.actor, operation.action = True, actor or operation.actor, action or operation.action


@dataclass
class Route:
    """A plain handler runs in a thread. `cost` is what a call takes of its caller's allowance."""

    method: str
    path: str
    scopes: Collection[str]
    handler: Callable[..., Any]
    cost: int
    limit: int
    action: str  # as the audit trail calls it
    routine: bool  # a site makes it for each visitor, so a trail of these would follow people through their day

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


def _action(path: str, handler: str) -> str:
    """As the command line says it: `erase_device`, under /v1/devices, is "device erase"."""
    noun = path.split("/")[2].removesuffix("s")
    return f"{noun} {re.sub(f'_{noun}s?$', '', handler).replace('_', ' ')}"


class Routes(list[Route]):
    def __call__(
        self,
        line: str,
        scopes: Collection[str],
        cost: int = 1,
        limit: int = SMALL_BODY,
        action: str = "",
        routine: bool = False,
    ) -> Callable[[F], F]:
        def add(handler: F) -> F:
            method, path = line.split()
            self.append(
                Route(method, path, scopes, handler, cost, limit, action or _action(path, handler.__name__), routine)
            )
            return handler

        return add
