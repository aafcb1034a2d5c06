"""The models' work, done for the hops of all devices at once. Nothing is decided here."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

from stillyou.decision.device import Device
from stillyou.decision.profiles import Gallery
from stillyou.decision.records import Template
from stillyou.decision.windows import Trail, Window, Windows
from stillyou.verifiers.signal import Hop, Signal

AT_ONCE, AHEAD = 256, 16  # hops in one call of a model, and of one device

T = TypeVar("T")


class Opinion(NamedTuple):
    """What the user's templates make of a device's last hops."""

    doubt: float
    familiar: bool
    template: Template  # the one that fits best
    model: Signal
    window: Window


@dataclass(slots=True)
class Heard:
    """A hop on its way through the stages."""

    device: Device
    signal: str
    hop: Hop
    now: float
    follows: Windows | None = None  # the device's windows that its opinion rests on
    windows: Windows = field(default_factory=dict)  # those, with this hop in them
    opinion: Opinion | None = None  # none if no template could judge it
    error: Exception | None = None  # why it could not be scored

    @property
    def model(self) -> Signal:
        """The current one, which does all the learning."""
        return self.device.user.models.current(self.signal)

    @property
    def trail(self) -> Trail:
        return self.device.trails[self.signal, self.hop.context]


def embed(heard: Sequence[Heard]) -> None:
    """Assess the hops that were cut here, and embed each once for each model that its user needs."""
    raw = [item for item in heard if item.hop.samples is not None]
    _for_each_model(raw, lambda item: [(item.model, item.hop)], _assess)
    _for_each_model([item for item in raw if item.hop.weight > 0], _models_wanted, _embed)
    for item in raw:
        item.hop.samples = None


def _assess(model: Signal, cases: Sequence[tuple[Heard, Hop]]) -> None:
    model.assess([hop for _, hop in cases])


def _models_wanted(item: Heard) -> list[tuple[Signal, Hop]]:
    return [(model, item.hop) for model in item.device.user.wanted(item.signal)]


def _embed(model: Signal, cases: Sequence[tuple[Heard, Hop]]) -> None:
    hops = [hop for _, hop in cases]
    for hop, embedding in zip(hops, model.embed(hops), strict=True):
        hop.embeddings[model.model.id] = embedding.copy()  # a view would keep the whole batch in memory


def judged(lanes: Iterable[list[Heard]]) -> Iterator[Heard]:
    """Yields each hop with the kindest opinion that the user's templates have. A lane holds one device's hops in order.

    A lane's next hops are judged together, as if none of them will change anything. When the caller's response to one
    does change the profile or the windows, the rest are judged anew.
    """
    while lanes := [lane for lane in lanes if lane]:
        _for_each_model([item for lane in lanes for item in _look_ahead(lane)], _galleries, _judge)
        for lane, profile in [(lane, lane[0].device.user.templates) for lane in lanes]:
            device = lane[0].device
            while lane and lane[0].follows is device.windows and profile is device.user.templates:
                yield lane.pop(0)


def _look_ahead(lane: list[Heard]) -> Iterator[Heard]:
    """Give the next hops the windows that they would leave, and yield those that are worth judging."""
    device = lane[0].device
    windows, listening = device.windows, device.record.state not in ("locked", "paused")
    for item in lane[:AHEAD]:
        hop, item.follows, item.opinion = item.hop, windows, None
        if listening and hop.weight > 0 and not item.error:
            windows = dict(windows)
            for model_id, embedding in hop.embeddings.items():
                window = windows.get((model_id, hop.context)) or Window.empty(len(embedding))
                windows[model_id, hop.context] = window.after(embedding, hop)
            yield item
        item.windows = windows


def _galleries(item: Heard) -> list[tuple[Signal, Gallery]]:
    item.device.user.drop_lapsed(item.now)
    galleries = item.device.user.galleries(item.signal, item.hop.context)
    return [(gallery.model, gallery) for gallery in galleries if gallery.model.model.id in item.hop.embeddings]


def _judge(model: Signal, cases: Sequence[tuple[Heard, Gallery]]) -> None:
    windows = [item.windows[model.model.id, item.hop.context] for item, _ in cases]
    verdicts = model.judge([gallery.compiled for _, gallery in cases], [window.span for window in windows])
    for (item, gallery), window, (doubt, best, familiar) in zip(cases, windows, verdicts, strict=True):
        if doubt != doubt:
            item.error = ValueError("the model gave no number")
        elif not item.opinion or doubt < item.opinion.doubt:
            item.opinion = Opinion(doubt, familiar, gallery.templates[best], model, window)


def _for_each_model(
    heard: Sequence[Heard],
    cases_of: Callable[[Heard], list[tuple[Signal, T]]],
    work: Callable[[Signal, Sequence[tuple[Heard, T]]], None],
) -> None:
    """Sort the hops' cases by model, and do the work in batches. A failure costs only the hop that caused it."""
    by_model: defaultdict[Signal, list[tuple[Heard, T]]] = defaultdict(list)
    for item in heard:
        try:
            for model, case in () if item.error else cases_of(item):
                by_model[model].append((item, case))
        except Exception as error:
            item.error = error
    batches = [(model, its[at : at + AT_ONCE]) for model, its in by_model.items() for at in range(0, len(its), AT_ONCE)]
    for model, cases in batches:  # it grows: a batch that fails is tried again case by case
        try:
            work(model, cases)
        except Exception as error:
            if len(cases) == 1:
                cases[0][0].error = error
            else:
                batches += [(model, [case]) for case in cases]
