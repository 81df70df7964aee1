"""The order of the diagnoses. A new family of causes is one module and one line here."""

import contextlib
from functools import cache

from ssdgate.diagnosis import decoding, feeding, quantization, weights
from ssdgate.diagnosis.case import Diagnosis, Pair
from ssdgate.findings import ArtifactError


@cache
def diagnose(pair: Pair) -> tuple[Diagnosis, ...]:
    """Every proven mistake. It may find one in a quantized export that is within its limits."""
    if not pair.disagrees and not pair.comparison.tolerance.precision.quantized:
        return ()
    ranges = quantization.wrong_ranges(pair)
    found = [*ranges, *feeding.wrong_size(pair)]
    # If a re-run crashes, the disagreement simply stays unexplained.
    with contextlib.suppress(ArtifactError):
        # Another feed can partly make up for a wrong range, which would be one mistake twice.
        found += feeding.wrong_feed(pair, channels_only=bool(ranges))
        found += decoding.wrong_converter(pair)
        found += decoding.wrong_coder(pair)
    return (*found, *weights.other_weights(pair))
