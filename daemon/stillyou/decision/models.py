"""The models in use: the current one of each signal, and earlier ones that profiles still need."""

from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path

from stillyou.verifiers.model import SHIPPED, BadModel, Model
from stillyou.verifiers.signal import Signal
from stillyou.verifiers.signals import SIGNALS


def _run(signal: str, model: Model) -> Signal:
    load = SIGNALS[signal].load
    try:
        return load(model)
    except BadModel:
        raise
    except (KeyError, ValueError):
        raise BadModel(f"the model in {model.origin} is not a {signal} model") from None


@cache
def _shipped(signal: str) -> Signal:
    return _run(signal, Model.load(SHIPPED / signal))


def _missing(model_id: str) -> Model:
    raise BadModel(f"a profile needs the model {model_id}, which is not here")


class Models:
    """`folders` replaces a signal's shipped model; `earlier` finds a model by its id. Each loads on first use."""

    def __init__(self, folders: Mapping[str, Path] | None = None, earlier: Callable[[str], Model] = _missing) -> None:
        self._folders, self._earlier = folders or {}, earlier
        self._current: dict[str, Signal] = {}
        self._by_id: dict[str, Signal] = {}

    def current(self, signal: str) -> Signal:
        if signal not in self._current:
            folder = self._folders.get(signal)
            self._current[signal] = _run(signal, Model.load(folder)) if folder else _shipped(signal)
        return self._current[signal]

    def get(self, signal: str, model_id: str) -> Signal:
        if (current := self.current(signal)).model.id == model_id:
            return current
        if model_id not in self._by_id:
            self._by_id[model_id] = _run(signal, self._earlier(model_id))
        return self._by_id[model_id]
