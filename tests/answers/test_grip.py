import base64
import io
import subprocess
import sys

import numpy as np
import pytest

from rigs import shared
from rigs.hands import Person, photo
from stillyou import BadMessage, verifier
from stillyou.verifiers.method import method

pytest.importorskip("cv2")
from PIL import Image

from stillyou.verifiers.grip.features import differences, grip
from stillyou.verifiers.grip.fusion import boost
from stillyou.verifiers.grip.segment import read, segment


def opened(sample):
    return Image.open(io.BytesIO(base64.b64decode(sample["image"])))


@pytest.fixture(scope="module")
def site():
    """Four people, their samples and their credentials."""
    people = [Person(seed) for seed in range(4)]
    samples = [[person.grip() for _ in range(5)] for person in people]
    return people, samples, [method("grip").set_up(own) for own in samples]


def test_the_owner_passes_and_a_stranger_or_a_copy_does_not(site):
    (owner, *_), (samples, *_), (credential, *others) = site
    answer = owner.grip()
    result, credential = method("grip").check(credential, answer, others)
    assert result == "passed"
    assert method("grip").check(credential, Person(9).grip(), others).result == "wrong"
    for earlier in (answer, samples[0]):
        copy = photo(opened(earlier).resize((480, 360)), quality=70)
        assert method("grip").check(credential, copy, others) == ("repeated", credential)


def test_a_site_needs_three_other_users(site):
    people, _, (credential, *others) = site
    with pytest.raises(BadMessage, match="once 3 other users"):
        method("grip").check(credential, people[0].grip(), others[:2])


def test_the_pen_is_found_and_told_from_the_hand():
    held, bare = (segment(read(Person(1).grip(pen))) for pen in (True, False))
    assert held.pen.sum() == pytest.approx(260 * 12 * 0.75**2, rel=0.25)
    assert not bare.pen.any()
    assert (held.hand ^ bare.hand).sum() < 0.1 * bare.hand.sum()


def test_a_photo_reads_the_same_however_it_was_saved():
    sample, exif = Person(1).grip(), Image.Exif()
    exif[0x0112] = 6  # stored on its side
    image, original = opened(sample), grip(sample)
    for saved in (
        photo(image.rotate(90, expand=True), exif=exif, quality=95),
        photo(image.resize((3200, 2400)), quality=95, progressive=True),
        photo(image.convert("RGBA"), "PNG"),
        photo(image.convert("CMYK"), quality=95),
    ):
        apart = differences(original, grip(saved))
        assert len(apart) == 33
        assert np.median(apart) < 0.03


def ground(patch=None):
    image = Image.new("RGB", (640, 480), "white")
    image.paste(patch or "white", (200, 100, 440, 380))
    return photo(image)


def bad_photos():
    whole = base64.b64decode(Person(1).grip()["image"])
    clutter = np.random.default_rng(0).integers(0, 255, (12, 16, 3), np.uint8)
    return {
        "not a whole JPEG or PNG": [{"image": b""}, {"image": whole[:3000]}, photo(Image.new("L", (9, 9)), "GIF")],
        "Invalid value": [{"image": "not base64!"}],
        "4194304": [{"image": bytes(4_000_000)}],
        "megapixels": [photo(Image.new("1", (side, side)), "PNG") for side in (6000, 10_000)],
        "no hand was found: nothing large enough": [ground(), ground("blue"), photo(Image.new("RGB", (1, 1)))],
        "no hand was found: the shape": [ground((205, 150, 120))],
        "no hand was found: the background": [photo(Image.fromarray(clutter).resize((640, 480)))],
        "no hand was found: the photo is too narrow": [photo(Image.new("RGB", (side, 2))) for side in (100, 9000)],
    }


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_bad_photos_are_refused_with_the_reason(site):
    for complaint, samples in bad_photos().items():
        for sample in samples:
            with pytest.raises(BadMessage, match=complaint):
                method("grip").check(site[2][0], sample, site[2][1:])


def test_boosting_finds_the_feature_that_tells_people_apart():
    genuine, impostor = np.random.default_rng(0).uniform(-0.5, 0.5, (2, 200, 33))
    genuine[:, 7] += 0.4
    impostor[:, 7] -= 0.4
    assert boost(genuine, impostor)[7] > 0.9


def test_real_open_hands_are_found_and_told_apart():
    folders = sorted(shared("data/hands").glob("*-dorsal-right"))
    grips = verifier("grip")
    people = [grips.encode([{"image": file.read_bytes()} for file in sorted(each.iterdir())[:4]]) for each in folders]
    assert all(item is not None for person in people for item in person)
    right = 0
    for own in people:
        profile = grips.enroll(own[:3], [other[:3] for other in people if other is not own])
        right += people[grips.score(profile, [person[3] for person in people]).argmax()] is own
    assert right >= len(people) - 1


def test_a_missing_extra_is_named():
    code = "import sys; sys.modules['cv2'] = None; import stillyou; stillyou.verifier('grip')"
    assert "pip install '.[grip]'" in subprocess.run([sys.executable, "-c", code], capture_output=True).stderr.decode()
