import pytest

from rigs.desk import Desk
from rigs.hands import Person


def test_a_signature_is_enough_where_the_site_is_too_small_for_grips():
    pytest.importorskip("cv2")
    desk, owner = Desk(grip=True).enrol(), Person(1)
    desk.engine.set_method("laptop", "signature", [owner.signature() for _ in range(5)])
    desk.engine.set_method("laptop", "grip", [owner.grip() for _ in range(5)])
    answer = {"challenge": desk.alarm().challenge.id}
    assert desk.feed("answer", answer | {"method": "signature", "sample": owner.signature()}) == []
    assert desk.feed("answer", answer | {"method": "grip", "sample": owner.grip()}) == ["cleared"]
