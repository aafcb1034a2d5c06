"""The training loop: on a GPU if there is one, and resumed after an interruption."""

import math
import time
from collections.abc import Callable
from pathlib import Path

import torch
from rich.console import Console
from rich.progress import Progress
from torch import Tensor, nn

CHECKPOINT_SECONDS = 30


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def warm_cosine(done: float) -> float:
    """The share of the learning rate to use when this share of the steps is done."""
    return min(1.0, 0.01 + done / 0.03) * (1 + math.cos(math.pi * done)) / 2


def fit(
    module: nn.Module,
    loss: Callable[[], Tensor],
    optimizer: torch.optim.Optimizer,
    steps: int,
    checkpoint: Path,
    schedule: Callable[[float], float] = warm_cosine,
) -> None:
    """Minimise `loss`, which draws its own batch with torch's generator, going on from `checkpoint` if it exists.

    `module` holds everything that is learned. The checkpoint's stem labels the progress bar.
    """
    rates = [group["lr"] for group in optimizer.param_groups]
    done = _restore(module, optimizer, checkpoint) if checkpoint.exists() else 0
    saved = time.monotonic()
    module.train()
    with Progress(console=Console(stderr=True)) as progress:
        bar = progress.add_task(checkpoint.stem, total=steps, completed=done)
        for step in range(done, steps):
            for group, rate in zip(optimizer.param_groups, rates, strict=True):
                group["lr"] = rate * schedule(step / steps)
            optimizer.zero_grad()
            value = loss()
            value.backward()  # type: ignore[no-untyped-call]
            nn.utils.clip_grad_norm_(module.parameters(), 3.0)
            optimizer.step()
            progress.advance(bar)
            if time.monotonic() - saved > CHECKPOINT_SECONDS or step + 1 == steps:
                progress.update(bar, description=f"{checkpoint.stem}, loss {value.item():.3f}")
                _save(module, optimizer, step + 1, checkpoint)
                saved = time.monotonic()
    module.eval()


def _save(module: nn.Module, optimizer: torch.optim.Optimizer, done: int, checkpoint: Path) -> None:
    state = {
        "module": module.state_dict(),
        "optimizer": optimizer.state_dict(),
        "done": done,
        "generator": torch.get_rng_state(),
        "gpu_generators": torch.cuda.get_rng_state_all(),
    }
    checkpoint.parent.mkdir(parents=True, exist_ok=True)
    torch.save(state, partial := checkpoint.with_suffix(".partial"))
    partial.replace(checkpoint)


def _restore(module: nn.Module, optimizer: torch.optim.Optimizer, checkpoint: Path) -> int:
    state = torch.load(checkpoint, map_location="cpu")
    module.load_state_dict(state["module"])
    optimizer.load_state_dict(state["optimizer"])
    torch.set_rng_state(state["generator"])
    torch.cuda.set_rng_state_all(state["gpu_generators"][: torch.cuda.device_count()])
    return int(state["done"])
