"""Runs many repairs at once, so that each runtime and converter loads once."""

from functools import partial

from ssdgate.repair import jobs
from ssdgate.repair.session import open_repair_session


def fixing(request, out):
    return partial(jobs.fix, request=request, out=out)


def exporting(request, out, *kinds):
    return partial(jobs.export, request=request, wanted=kinds, out=out)


def run_all(wanted):
    with open_repair_session() as session:
        done = session.run([job(session) for job in wanted.values()])
    return dict(zip(wanted, done, strict=True))


def actions(repairs):
    return {change.action for change in repairs.changes}


def trouble(repairs):
    stoppers = [str(f) for f in repairs.findings if f.outcome in ("fail", "inconclusive")]
    return [*stoppers, *(left.reason for left in repairs.unrepaired)]
