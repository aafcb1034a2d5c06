"""Simulated people who enter PINs, sign and hold pens. They test plumbing, and say nothing of accuracy."""

import base64
import io

import numpy as np


def photo(image, form="JPEG", **options):
    data = io.BytesIO()
    image.save(data, form, **options)
    return {"image": base64.b64encode(data.getvalue()).decode()}


class Person:
    """Each call gives a fresh sample. Habits follow from the seed."""

    def __init__(self, seed):
        habits, self.chance = np.random.default_rng(seed), np.random.default_rng([seed, 1])
        self.holds, self.gaps = np.exp(habits.normal([[4.6], [5.4]], [[0.35], [0.45]], (2, 32)))
        self.offsets = habits.normal(0, 12, (2, 32))
        self.waves = habits.normal(0, 1, (2, 9)), habits.uniform(0, 7, (2, 9))
        self.fingers = habits.uniform([50, -20], [150, 20], (5, 2))
        self.palm, self.slant = habits.uniform(45, 70), habits.uniform(0.2, 1.3)

    def pin(self, digits, touch=False, pace=1.0):
        count, chance = len(digits), self.chance
        down = np.cumsum(self.gaps[:count] * pace * chance.lognormal(0, 0.08, count))
        sample = {"down": down, "up": down + self.holds[:count] * chance.lognormal(0, 0.06, count)}
        if touch:
            sample["x"], sample["y"] = self.offsets[:, :count] + chance.normal(0, 3, (2, count))
        return {"code": list(digits)} | {name: values.round(1).tolist() for name, values in sample.items()}

    def signature(self, hertz=100, sloppy=0.12, seconds=2.0):
        t = np.arange(0, seconds * self.chance.lognormal(0, 0.03), 1 / hertz)
        heights, phases = (part + self.chance.normal(0, sloppy, part.shape) for part in self.waves)
        turns = np.arange(1, 10)
        along = t / t[-1]
        x, y = ((heights / turns**0.5)[..., None] * np.sin(6 * turns[:, None] * along + phases[..., None])).sum(1)
        return {"t": (1000 * t).tolist(), "x": (20 * x + 200 * along).tolist(), "y": (20 * y).tolist()}

    def forgery(self, of):
        """Another's shape, drawn slowly and not quite right."""
        forger = Person(0)
        forger.waves, forger.chance = of.waves, self.chance
        return forger.signature(sloppy=0.5, seconds=4)

    def grip(self, pen=True):
        from PIL import Image, ImageDraw

        image = Image.new("RGB", (640, 480), (235, 238, 240))
        draw, skin = ImageDraw.Draw(image), (205, 150, 120)
        centre = complex(*self.chance.normal([320, 170], 8))

        def line(start, angle, length, colour, width):
            end = start + length * np.exp(1j * angle)
            draw.line([start.real, start.imag, end.real, end.imag], colour, width)

        line(centre, -np.pi / 2, 300, skin, int(1.3 * self.palm))
        draw.circle((centre.real, centre.imag), self.palm, skin)
        for angle, (length, turn) in zip([0.3, 1.1, 1.45, 1.8, 2.15], self.fingers, strict=True):
            line(centre, angle + turn / 200 + self.chance.normal(0, 0.01), self.palm + length, skin, 22)
            line(centre + turn + 1j * (length - 100) / 2, turn, 25, (170, 115, 95), 3)
        if pen:
            line(centre - 90 + 60j, self.slant + self.chance.normal(0, 0.02), 260, (20, 40, 140), 12)
        return photo(image, quality=90)
