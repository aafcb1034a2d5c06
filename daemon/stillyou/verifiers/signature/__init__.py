"""Signatures, by pen, finger or mouse."""

from stillyou.verifiers.answers import shipped
from stillyou.verifiers.signature.answer import SignatureMethod
from stillyou.verifiers.signature.match import Constants, SignatureVerifier


def load() -> SignatureVerifier:
    return SignatureVerifier(shipped("signature", Constants))


def method() -> SignatureMethod:
    return SignatureMethod(load())
