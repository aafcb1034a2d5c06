"""CPU time to set each answer method up and to check an answer, on usual and on the largest samples.

python benchmarks/answers.py
"""

import base64
import io
import statistics
import sys
import time
from pathlib import Path

from PIL import Image

from stillyou.verifiers.method import method

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from rigs.hands import Person, photo


def cpu_ms(call, *arguments):
    times = []
    for _ in range(5):
        start = time.process_time()
        call(*arguments)
        times.append(1000 * (time.process_time() - start))
    return statistics.median(times)


def longest_signature(person):
    sample = person.signature(hertz=180, seconds=30)
    return {name: [round(value, 2) for value in column] for name, column in sample.items()}


def largest_photo(person):
    return photo(Image.open(io.BytesIO(base64.b64decode(person.grip()["image"]))).resize((5600, 4200)))


def main():
    site = [method("grip").set_up([other.grip() for _ in range(5)]) for other in map(Person, range(2, 12))]
    cases = [
        ("pin", "6 digits", lambda person: person.pin("258013", touch=True), ()),
        ("pin", "32 digits", lambda person: person.pin("2580" * 8, touch=True), ()),
        ("signature", "2 s, 200 points", Person.signature, ()),
        ("signature", "30 s, 5,400 points", longest_signature, ()),
        ("grip", "640 × 480, 3 other users", Person.grip, site[:3]),
        ("grip", "24 megapixels, 10 other users", largest_photo, site),
    ]
    print("| Method | Sample | Set-up, ms | Check, ms | Credential, kB |\n|---|---|---|---|---|")
    for kind, name, sample, others in cases:
        owner, way = Person(1), method(kind)
        samples = [sample(owner) for _ in range(way.samples_needed)]
        credential = way.set_up(samples)
        set_up, check = cpu_ms(way.set_up, samples), cpu_ms(way.check, credential, sample(owner), others)
        print(f"| {kind} | {name} | {set_up:.0f} | {check:.0f} | {len(credential) / 1000:.0f} |")


if __name__ == "__main__":
    main()
