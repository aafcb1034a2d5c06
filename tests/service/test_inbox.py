from stillyou.service.scoring.inbox import BACKLOG, BURST, FLOOD, OVERLOADED, Envelope, Inbox


def put(inbox, device, count, now=1e3, kind="keys"):
    return [inbox.put(Envelope(device, kind, b"%d" % index), now) for index in range(count)]


def test_a_device_that_catches_up_keeps_its_order_and_delays_no_other():
    inbox = Inbox()
    assert not any(put(inbox, "late", 500) + put(inbox, "other", 1))
    taken = []
    while inbox.backlog:
        taken += [inbox.pop(device) for device in inbox.turns()]
    assert [message[0] for message in taken[:3]] == ["late", "other", "late"]
    assert [int(payload) for device, _, payload, *_ in taken if device == "late"] == list(range(500))


def test_a_flood_is_refused_until_it_eases():
    inbox = Inbox()
    assert put(inbox, "loud", 5000).count(FLOOD) == 5000 - BURST
    assert put(inbox, "quiet", 1) == put(inbox, "loud", 1, now=1e3 + 1) == [None]


def test_an_overload_sheds_those_with_more_than_their_share():
    inbox = Inbox()
    refusals = [refusal for device in range(8) for refusal in put(inbox, str(device), 1900)]
    assert OVERLOADED in refusals
    assert inbox.backlog < 2 * BACKLOG
    assert not any(put(inbox, "quiet", 10) + put(inbox, "0", 1, kind="answer"))
