"""Answers to a challenge, in three steps, so that the slow one can run off the event loop."""

import secrets
from collections.abc import Sequence
from typing import Any, NamedTuple

from stillyou.decision import authority
from stillyou.decision.device import Device
from stillyou.messages.control import Answer
from stillyou.messages.wire import BadMessage
from stillyou.verifiers.method import Outcome, method

REFUSED = BadMessage("wrong_answer", "the answer was not accepted")  # the same for a wrong PIN and an odd manner


class Attempt(NamedTuple):
    challenge: str
    method: str
    credential: bytes
    sample: dict[str, Any]
    learn: bool = False

    def check(self, site: Sequence[bytes] = ()) -> Outcome | BadMessage:
        """Touches no state. `site` is the other users' credentials, which a grip is weighed against."""
        try:
            return method(self.method).check(self.credential, self.sample, site)
        except BadMessage as refusal:
            return refusal


def begin(device: Device, answer: Answer, now: float) -> Attempt | None:
    """Accept a `system` answer, or count an attempt as failed until it is shown to have passed."""
    challenge, user = device.challenge, device.user
    if answer.method == "system" and device.record.kind != "agent":
        raise BadMessage("not_an_agent", "only a device registered as an agent may answer 'system'")
    ordinary_login = answer.method == "system" and not challenge and not answer.challenge
    if not ordinary_login:
        if not challenge or not secrets.compare_digest(challenge.id.encode(), (answer.challenge or "").encode()):
            raise BadMessage("unknown_challenge", "this device has no such open challenge; it may have expired")
        if answer.method not in challenge.methods:
            raise BadMessage("method_not_offered", f"this challenge cannot be answered with '{answer.method}'")
    if answer.method == "system":
        late = bool(answer.sample and answer.sample.get("late"))
        authority.verify(device, now, "system", "agent", "late" if late else "fresh", answer.learn and not late)
        return None
    user.record.failures += 1
    device.journal.urgent.add(device)
    credential = user.record.methods[answer.method]
    return Attempt(answer.challenge or "", answer.method, credential, answer.sample or {}, answer.learn)


def settle(device: Device, attempt: Attempt, outcome: Outcome | BadMessage, now: float) -> BadMessage | None:
    """Act on a checked attempt, and return why it was refused, if it was."""
    challenge, user = device.record.challenge, device.user
    if not challenge or challenge.id != attempt.challenge:
        return BadMessage("unknown_challenge", "the challenge ended while the answer was being checked")
    device.journal.urgent.add(device)
    if isinstance(outcome, BadMessage) and outcome.reason == "site_too_small":  # so the signature has to do
        outcome = Outcome("passed", attempt.credential)
    current = user.record.methods.get(attempt.method) == attempt.credential
    if current and isinstance(outcome, Outcome):
        user.record.methods[attempt.method] = outcome.credential
        if outcome.result == "passed":
            if attempt.method == "signature" and device.policy.grip and "grip" in user.record.methods:
                challenge.signed = True
                user.record.failures = max(0, user.record.failures - 1)
            else:
                authority.verify(device, now, attempt.method, "owner", learn=attempt.learn, on="answer")
            return None
    if user.record.failures >= device.policy.max_failures:
        device.condemn(now, "too_many_failures", "too many answers have failed")
    return outcome if isinstance(outcome, BadMessage) else REFUSED
