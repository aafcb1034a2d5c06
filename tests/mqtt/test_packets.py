from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rigs.mqtt import packet
from stillyou.service.mqtt.packets import MAX_PACKET, Splitter

LENGTHS = st.sampled_from([0, 1, 127, 128, 16383, 16384, MAX_PACKET, MAX_PACKET + 1]) | st.integers(0, 2000)


@given(st.lists(st.tuples(st.integers(0, 255), LENGTHS), max_size=5), st.data())
def test_packets_are_the_same_however_the_stream_is_cut(shapes, data):
    sent = [(first, (b"abcdefg" * (length // 7 + 1))[:length]) for first, length in shapes]
    stream = b"".join(packet(*each) for each in sent)
    cuts = data.draw(st.lists(st.integers(0, len(stream)) | st.integers(0, 8), max_size=12))
    splitter = Splitter()
    got = [each for a, b in pairwise([0, *sorted(cuts), None]) for each in splitter.feed(stream[a:b])]
    assert got == [(f, body if len(body) <= MAX_PACKET else body[:1024].ljust(MAX_PACKET, b"\0")) for f, body in sent]


def test_an_endless_length_is_refused():
    with pytest.raises(ConnectionError):
        Splitter().feed(b"\x30\xff\xff\xff\xff\x01")
