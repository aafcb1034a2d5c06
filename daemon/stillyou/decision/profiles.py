"""A user: the templates of all their devices, and the galleries that judge by them."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from stillyou.decision.models import Models
from stillyou.decision.records import Template, UserRecord, unpack
from stillyou.verifiers.signal import Signal


class Gallery(NamedTuple):
    """One model's templates for one context."""

    signal: Signal
    templates: list[Template]
    compiled: Any


class User:
    def __init__(self, record: UserRecord, templates: dict[str, list[Template]], models: Models) -> None:
        self.record, self.models = record, models
        self.templates = templates  # by the device that wrote them
        self.changed = False  # the record is unsaved
        self.forget_galleries()

    def forget_galleries(self) -> None:
        """Call it when a complete template has changed."""
        self._galleries: dict[tuple[str, str], list[Gallery]] = {}
        self._wanted: dict[str, list[Signal]] = {}
        self._next_lapse = min((t.lapses for t in self if t.lapses is not None), default=math.inf)

    def __iter__(self) -> Iterator[Template]:
        return (template for written in self.templates.values() for template in written)

    @property
    def enrolled(self) -> bool:
        return any(template.complete for template in self)

    def guards(self, signal: str) -> list[Template]:
        """The complete templates, less those whose successor has taken over."""
        complete = [template for template in self if template.signal == signal and template.complete]
        replaced = {template.succeeds for template in complete}
        return [template for template in complete if template.id not in replaced]

    def wanted(self, signal: str) -> list[Signal]:
        """The models that input must go through: the current one first."""
        if signal not in self._wanted:
            current = self.models.current(signal)
            earlier = sorted({template.model for template in self.guards(signal)} - {current.model.id})
            self._wanted[signal] = [current, *(self.models.get(signal, model) for model in earlier)]
        return self._wanted[signal]

    def galleries(self, signal: str, context: str, now: float) -> list[Gallery]:
        if now >= self._next_lapse:
            for written in self.templates.values():
                written[:] = [template for template in written if not template.lapsed(now)]
            self.forget_galleries()
        if (signal, context) not in self._galleries:
            guards = [template for template in self.guards(signal) if template.context == context]
            self._galleries[signal, context] = [
                Gallery(model, own, model.gallery(context, [unpack(template.values) for template in own]))
                for model in self.wanted(signal)
                if (own := [template for template in guards if template.model == model.model.id])
            ]
        return self._galleries[signal, context]
