"""One window of motion at each step from the sensors to the network's attention."""

import io
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from stillyou.lab.playback import Take
from stillyou.messages.motion import Motion
from stillyou.messages.wire import BadMessage, decode
from stillyou.verifiers.motion import MotionSignal
from stillyou.verifiers.motion.clocks import STEP
from stillyou.verifiers.motion.context import WALKING
from stillyou.verifiers.motion.image import denoise
from stillyou.verifiers.motion.windows import LENGTH
from stillyou.verifiers.signal import Floats, Hop

SECONDS = LENGTH * STEP / 1000
SENSORS = ("Acceleration, m/s²", "Rotation, rad/s", "Magnetic field, µT")
COLOURS = ("#1f6fb2", "#d1620a", "#444444")


class Window(NamedTuple):
    take: Take
    seconds: float  # into the recording, when the daemon would have cut it
    raw: Floats
    hop: Hop


def _windows(take: Take, signal: MotionSignal) -> Iterator[Window]:
    cutter, seconds = signal.cutter(), 0.0
    for message in take.messages:
        seconds += message.wait
        for hop in cutter.cut(decode(message.data, Motion)):
            if (raw := hop.samples) is None:
                continue
            signal.assess([hop])
            yield Window(take, seconds + take.messages[0].size, raw, hop)


def choose(takes: Iterator[Take], signal: MotionSignal, at: float | None) -> Window:
    """The first window from `at` seconds on. By default the first of steady walking, or else the very first."""
    first = None
    for window in (window for take in takes for window in _windows(take, signal)):
        first = first or window
        walking = window.hop.context.startswith(WALKING) and window.hop.weight == 1
        if walking if at is None else window.seconds >= at + SECONDS:
            return window
    if first and at is None:
        return first
    raise BadMessage("too_little", f"no recording has {SECONDS:g} s of motion without a gap, from {at or 0:g} s on")


def draw(window: Window, signal: MotionSignal, form: str) -> bytes:
    present = [sensor for sensor in range(len(SENSORS)) if window.raw[sensor].any()]
    rows: list[Any] = [[f"raw{sensor}", f"denoised{sensor}"] for sensor in present] + [
        ["image", "image"],
        ["spatial", "spatial"],
    ]
    figure = Figure((11, 1.9 * len(rows) + 2.4), layout="constrained")
    panels = figure.subplot_mosaic([*rows, ["first_channel", "last_channel"]])
    take, hop = window.take, window.hop
    title = f"Subject {take.subject!a}, session {take.session}, near {max(0, window.seconds - SECONDS):.0f} s"
    figure.suptitle(f"{title}: {hop.context.replace('_', ' ')}, weight {hop.weight:.2f}", parse_math=False)

    for stage, sensors in (("raw", window.raw), ("denoised", denoise(window.raw))):
        for sensor in present:
            _traces(panels[f"{stage}{sensor}"], sensors[sensor], SENSORS[sensor], stage if sensor == present[0] else "")
            panels[f"denoised{sensor}"].set_ylim(panels[f"raw{sensor}"].get_ylim())

    image = panels["image"]
    image.imshow(hop.samples.transpose(1, 2, 0), aspect="auto", extent=(0, SECONDS, 2.5, -0.5), interpolation="nearest")
    image.set(title="The image: red is acceleration, green rotation, blue the magnetic field")
    image.set_yticks(range(3), ["forward", "sideways", "up"])

    gates, spatial = signal.attention([hop]), panels["spatial"]
    for (stage, after), colour in zip({"first": "first", "last": "fifth"}.items(), COLOURS, strict=False):
        along, label = gates[f"{stage}_spatial"][0], f"after the {after} convolution"
        spatial.stairs(along, np.linspace(0, 100, len(along) + 1), baseline=None, color=colour, label=label)
        weights, bars = gates[f"{stage}_channel"][0], panels[f"{stage}_channel"]
        bars.bar(range(len(weights)), weights, color=colour)
        bars.set(title=f"Channel attention, {label}", xlabel="Channel", ylabel="Weight", ylim=(0, 1))
    spatial.set(
        title="Spatial attention", xlabel="% of the mean stride", ylabel="Weight", xlim=(0, 100), ylim=(0, 1.05)
    )
    spatial.legend(ncols=2, fontsize="small", loc="lower right")

    drawn = io.BytesIO()
    figure.savefig(drawn, format=form, dpi=110)
    return drawn.getvalue()


def _traces(axes: Axes, sensor: Floats, label: str, stage: str) -> None:
    for axis, name, colour in zip(sensor, "xyz", COLOURS, strict=True):
        axes.plot(np.arange(LENGTH) * STEP / 1000, axis, color=colour, linewidth=1, label=name)
    axes.set(title=stage.capitalize(), ylabel=label, xlim=(0, SECONDS))
    if stage:
        axes.margins(y=0.3)
        axes.legend(ncols=3, fontsize="small", loc="upper right")
