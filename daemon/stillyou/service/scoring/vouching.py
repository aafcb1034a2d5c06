"""A site's or an operator's word that the owner is at a device."""

from msgspec import Struct

from stillyou.decision import authority
from stillyou.decision.device import Device


class Vouching(Struct):
    """Over HTTP it joins the device's own messages, so that it counts from its arrival even while the store fails."""

    method: str
    by: str
    proof: authority.Proof = "fresh"
    learn: bool = False

    def apply(self, device: Device, now: float) -> None:
        if self.method == "operator" and device.record.state == "paused":
            authority.pause(device, now, 0, self.by)
        authority.verify(device, now, self.method, self.by, self.proof, self.learn)
