"""The training loop: on a GPU if there is one, and resumed after an interruption."""

import hashlib
import math
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from stillyou.lab.progress import on_stderr

CHECKPOINT_SECONDS = 30


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def workplace(out: Path, *job: object) -> Path:
    """A folder for the checkpoints of exactly this job, so that no other resumes from them."""
    (work := out / f"unfinished-{hashlib.sha256(repr(job).encode()).hexdigest()[:12]}").mkdir(
        parents=True, exist_ok=True
    )
    return work


def warm_cosine(done: float) -> float:
    """The share of the learning rate to use when this share of the steps is done."""
    return min(1.0, 0.01 + done / 0.03) * (1 + math.cos(math.pi * done)) / 2


def fit(
    module: nn.Module,
    loss: Callable[[], Tensor],
    optimizer: Optimizer | Sequence[Optimizer],
    steps: int,
    checkpoint: Path,
    schedule: Callable[[float], float] = warm_cosine,
) -> None:
    """Minimise `loss`, which draws its own batch with torch's generator, going on from `checkpoint` if it exists.

    `module` holds everything that is learned. The checkpoint's stem labels the progress bar.
    """
    optimizers = [optimizer] if isinstance(optimizer, Optimizer) else optimizer
    rates = [group["lr"] for each in optimizers for group in each.param_groups]
    done = _restore(module, optimizers, checkpoint) if checkpoint.exists() else 0
    groups = [group for each in optimizers for group in each.param_groups]
    start = f"resumes at step {done} of {steps}" if done else "can be interrupted: the same command resumes it"
    print(f"Training {checkpoint.stem} {start}.", file=sys.stderr)
    saved = time.monotonic()
    module.train()
    for step in on_stderr(range(done, steps), f"Training {checkpoint.stem}"):
        for group, rate in zip(groups, rates, strict=True):
            group["lr"] = rate * schedule(step / steps)
        module.zero_grad()
        loss().backward()  # type: ignore[no-untyped-call]
        nn.utils.clip_grad_norm_(module.parameters(), 3.0)
        for each in optimizers:
            each.step()
        if time.monotonic() - saved > CHECKPOINT_SECONDS or step + 1 == steps:
            _save(module, optimizers, step + 1, checkpoint)
            saved = time.monotonic()
    module.eval()


def _save(module: nn.Module, optimizers: Sequence[Optimizer], done: int, checkpoint: Path) -> None:
    state = {
        "module": module.state_dict(),
        "optimizers": [optimizer.state_dict() for optimizer in optimizers],
        "done": done,
        "generator": torch.get_rng_state(),
        "gpu_generators": torch.cuda.get_rng_state_all(),
    }
    checkpoint.parent.mkdir(parents=True, exist_ok=True)
    torch.save(state, partial := checkpoint.with_suffix(".partial"))
    partial.replace(checkpoint)


def _restore(module: nn.Module, optimizers: Sequence[Optimizer], checkpoint: Path) -> int:
    state = torch.load(checkpoint, map_location="cpu")
    module.load_state_dict(state["module"])
    for optimizer, saved in zip(optimizers, state["optimizers"], strict=True):
        optimizer.load_state_dict(saved)
    torch.set_rng_state(state["generator"])
    torch.cuda.set_rng_state_all(state["gpu_generators"][: torch.cuda.device_count()])
    return int(state["done"])
