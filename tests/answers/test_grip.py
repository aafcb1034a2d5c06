import base64
import io
import subprocess
import sys

import msgspec
import numpy as np
import pytest

from rigs import shared
from rigs.hands import Person, photo
from stillyou import BadMessage, verifier
from stillyou.verifiers.method import method

pytest.importorskip("cv2")
from PIL import Image

from stillyou.verifiers.answers import pack
from stillyou.verifiers.grip.answer import Credential
from stillyou.verifiers.grip.features import differences, grip
from stillyou.verifiers.grip.fusion import boost
from stillyou.verifiers.grip.photo import read
from stillyou.verifiers.grip.segment import segment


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
    clutter = photo(
        Image.fromarray(np.random.default_rng(0).integers(0, 255, (12, 16, 3), np.uint8)).resize((640, 480))
    )
    return {
        "not a whole JPEG or PNG": [{"image": b""}, {"image": whole[:3000]}, photo(Image.new("L", (9, 9)), "GIF")],
        "must be base64": [{"image": "not base64!"}],
        "4194304": [{"image": bytes(4_000_000)}],
        "megapixels": [photo(Image.new("1", (side, side)), "PNG") for side in (6000, 10_000)],
        "no hand was found: nothing large enough": [ground(), ground("blue"), photo(Image.new("RGB", (1, 1))), clutter],
        "no hand was found: the shape": [ground((205, 150, 120))],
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


# Model-labelled, as shares of the width and height: the pen's two ends, points on the hand, and points off it.
SCENES = {
    "1.jpg": ([(0.32, 0.03), (0.36, 0.96)], [(0.1, 0.6), (0.85, 0.6), (0.62, 0.85)], [(0.95, 0.3), (0.9, 0.9)]),
    "2.jpg": ([(0.61, 0.04), (0.34, 0.96)], [(0.1, 0.6), (0.9, 0.5), (0.62, 0.83)], [(0.95, 0.25), (0.9, 0.92)]),
    "3.jpg": ([(0.44, 0.04), (0.17, 0.96)], [(0.1, 0.5), (0.9, 0.5), (0.5, 0.87)], [(0.95, 0.25), (0.75, 0.97)]),
    "4.jpg": ([(0.06, 0.07), (0.93, 0.85)], [(0.4, 0.65), (0.7, 0.2), (0.55, 0.9)], [(0.95, 0.2), (0.92, 0.97)]),
}


def relit(image, gains):
    return Image.fromarray((np.asarray(image) * np.array(gains)).clip(0, 255).astype(np.uint8))


@pytest.mark.parametrize("name", SCENES)
def test_hand_and_clear_pen_are_found_among_desk_paper_sleeve_and_the_other_hand(name):
    regions = segment(read({"image": shared(f"data/grips/{name}").read_bytes()}))
    ends, on, off = ((np.array(points)[:, ::-1] * regions.hand.shape).astype(int).T for points in SCENES[name])
    assert regions.pen[*ends].all()
    assert regions.pen.mean() < 0.12
    assert regions.hand[*on].all()
    assert not regions.hand[*off].any()


def test_a_real_grip_shifted_relit_or_compressed_is_nearer_than_another_grip():
    grips, scenes = verifier("grip"), []
    for name in SCENES:
        image = Image.open(shared(f"data/grips/{name}")).reduce(2)
        shifted = Image.fromarray(np.pad(image, [(0, 12), (15, 0), (0, 0)], "edge")[12:, :-15])
        changed = [photo(each) for each in (shifted, relit(image, 0.6), relit(image, [1.12, 1, 0.8]))]
        scenes.append(grips.encode([photo(image, quality=95), photo(image, quality=20), *changed]))
    for own in scenes:
        profile = grips.enroll([own[0]] * 2)
        others = [item for scene in scenes if scene is not own for item in scene]
        assert grips.score(profile, own[1:]).min() > grips.score(profile, others).max()


@pytest.mark.parametrize("folder", ["1000000-dorsal-left", "1516-palmar-left", "19-dorsal-left"])
@pytest.mark.parametrize("desk", [(25, 25, 28), (50, 110, 70), (225, 215, 190)])
def test_dark_and_light_hands_are_found_on_a_desk_with_ruled_paper(folder, desk):
    image = Image.open(min(shared(f"data/hands/{folder}").iterdir())).resize((480, 360))
    hand, scene = segment(read(photo(image))).hand, np.full((360, 480, 3), desk, np.uint8)
    scene[120:, 200:] = 238
    scene[120::14, 200:] = 170, 185, 220
    found = segment(read(photo(Image.fromarray(np.where(hand[..., None], image, scene)))))
    assert (found.hand & hand).sum() > 0.9 * (found.hand | hand).sum()
    assert not found.pen.any()


# What the first release measured in the first photo of Person(1).
FIRST_RELEASE = """3.77 2.71 3.34 0.55 3.55 4.05 0.93 -0.01 1.11 0.78 0.05 1.57 2.04 2.54 2.21 1.28 1.57 3.52 3.58
3.57 2.53 0.69 2.43 -1.07 0.11 -0.62 -0.78 1.36 1.29 3.24 1.01"""


def test_a_credential_of_the_first_release_keeps_its_measures(site):
    people, samples, (credential, *others) = site
    assert grip(Person(1).grip(), by_pen=False).geometry == pytest.approx(
        np.array(FIRST_RELEASE.split(), float), abs=0.25
    )
    references = [tuple(map(pack, grip(sample, by_pen=False))) for sample in samples[0]]
    old = msgspec.msgpack.encode(Credential(1, references, msgspec.msgpack.decode(credential, type=Credential).seen))
    for _ in range(2):
        result, old = method("grip").check(old, people[0].grip(), others)
        assert result == "passed"
    assert msgspec.msgpack.decode(old)["version"] == 1


def test_a_missing_extra_is_named():
    code = "import sys; sys.modules['cv2'] = None; import stillyou; stillyou.verifier('grip')"
    assert "pip install '.[grip]'" in subprocess.run([sys.executable, "-c", code], capture_output=True).stderr.decode()


def test_an_image_that_is_not_bare_base64_is_told_so():
    image = Person(1).grip()["image"]
    for text in (f"data:image/jpeg;base64,{image}", base64.encodebytes(base64.b64decode(image)).decode()):
        with pytest.raises(BadMessage, match="without a data: prefix or line breaks"):
            read({"image": text})
