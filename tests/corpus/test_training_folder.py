"""The files that training leaves beside a release."""

from ssdgate.release.opening import open_release
from support.running import request


def test_supporting_files_fail_only_when_offered_as_the_model(corpus):
    retrained = corpus / "retrained"
    beside = open_release(request(retrained / "qat", retrained / "training"))
    assert (len(beside.exports), len(beside.supporting)) == (2, 2)
    alone = open_release(request(retrained / "training")).exports
    assert {t.model.format: t.model.problem.cause for t in alone} == {
        "checkpoint": "training-graph",
        "gzip": "cannot-run",
    }
