"""PIN entry: the secret, and the manner in which it is entered."""

from stillyou.verifiers.answers import shipped
from stillyou.verifiers.pin.manner import Constants, PinVerifier
from stillyou.verifiers.pin.secret import PinMethod


def load() -> PinVerifier:
    return PinVerifier(shipped("pin", Constants))


def method() -> PinMethod:
    return PinMethod(load())
