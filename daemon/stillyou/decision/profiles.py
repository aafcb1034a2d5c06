"""A user: the templates of all their devices, and the galleries that judge by them."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from msgspec.structs import replace

from stillyou.decision.models import Models
from stillyou.decision.records import Template, UserRecord, unpack
from stillyou.verifiers.model import BadModel
from stillyou.verifiers.signal import Signal


class Gallery(NamedTuple):
    """One model's templates for one context, ready to judge."""

    model: Signal
    templates: Sequence[Template]
    compiled: Any

    @classmethod
    def of(cls, model: Signal, templates: Sequence[Template]) -> "Gallery":
        values = [unpack(each.values, copy=False) for each in templates]
        return cls(model, templates, model.gallery(templates[0].context, values))


class User:
    def __init__(self, record: UserRecord, templates: Mapping[str, Iterable[Template]], models: Models) -> None:
        self.record, self.models = record, models
        self.set_templates(templates)

    def set_templates(self, templates: Mapping[str, Iterable[Template]]) -> None:
        """The only way in which templates change, so nothing that is derived from them can go stale."""
        self.templates: Mapping[str, tuple[Template, ...]] = {device: tuple(its) for device, its in templates.items()}
        self.enrolled = any(template.complete for template in self)
        self._galleries: dict[tuple[str, str], list[Gallery]] = {}
        self._wanted: dict[str, list[Signal]] = {}
        self._next_lapse = min((template.lapses for template in self if template.lapses), default=math.inf)

    def __iter__(self) -> Iterator[Template]:
        return (template for written in self.templates.values() for template in written)

    def __getstate__(self) -> dict[str, Any]:
        """A copy loads its models and galleries anew."""
        return self.__dict__ | {"_galleries": {}, "_wanted": {}}

    def guards(self, signal: str, context: str | None = None) -> list[Template]:
        """The complete templates, less those whose successor has taken over."""
        complete = [t for t in self if t.signal == signal and context in (None, t.context) and t.complete]
        replaced = {template.succeeds for template in complete}
        return [template for template in complete if template.id not in replaced]

    def model_ids(self, signal: str) -> list[str]:
        """The models that input must go through: the current one first."""
        current = self.models.current(signal).model.id
        return [current, *sorted({template.model for template in self.guards(signal)} - {current})]

    def wanted(self, signal: str) -> list[Signal]:
        """Those models, loaded. Input that needs a missing one is reported as unjudged."""
        if signal not in self._wanted:
            loaded = []
            for model_id in self.model_ids(signal):
                with suppress(BadModel):
                    loaded.append(self.models.get(signal, model_id))
            self._wanted[signal] = loaded
        return self._wanted[signal]

    def galleries(self, signal: str, context: str) -> list[Gallery]:
        if (signal, context) not in self._galleries:
            guards = self.guards(signal, context)
            self._galleries[signal, context] = [
                Gallery.of(model, own)
                for model in self.wanted(signal)
                if (own := [template for template in guards if template.model == model.model.id])
            ]
        return self._galleries[signal, context]

    def drop_lapsed(self, now: float) -> None:
        """The oldest template of each kind of input stays, so that disuse leaves nobody unguarded."""
        if now < self._next_lapse:
            return
        by_age = sorted((template for template in self if template.complete), key=lambda t: -t.created)
        oldest = {(template.signal, template.context): template for template in by_age}.values()
        kept = {t.id: t for t in self if not t.lapses or t.lapses > now} | {
            t.id: replace(t, lapses=None) for t in oldest
        }
        self.set_templates({name: [kept[t.id] for t in its if t.id in kept] for name, its in self.templates.items()})
