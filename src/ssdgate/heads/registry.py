"""Every kind of head. A model has the first one that recognises it."""

from dataclasses import replace

from ssdgate.heads.head import Head, Network
from ssdgate.heads.ssd import SsdHead
from ssdgate.heads.unknown import UnknownHead

HEADS: list[type[Head]] = [SsdHead]


def recognise_head(network: Network) -> Head:
    """Return a model's head, or raise `ModelError` if it cannot be checked as a detector."""
    found = (kind.recognise(network) for kind in HEADS)
    head = next(filter(None, found), None) or UnknownHead.recognise(network)
    return replace(head, from_pytorch=network.from_pytorch)
