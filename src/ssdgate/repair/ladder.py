"""Chooses the next repair of each file: the least invasive that has not been tried."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

from ssdgate.base import remedies as r
from ssdgate.base.errors import CannotError
from ssdgate.base.findings import Cause, Finding, ModelError, Outcome
from ssdgate.evaluation.case import Case
from ssdgate.formats.mo_config import MO_KIND
from ssdgate.formats.registry import hosts, kinds
from ssdgate.repair import anew, in_place
from ssdgate.repair.bench import Bench
from ssdgate.repair.grounds import spare_disputed_files
from ssdgate.repair.in_place import Step
from ssdgate.repair.prospects import FOR_A_HOST, beyond_repair, calls_for_repair, is_lossy
from ssdgate.sidefiles.text import read_text

RELEASE = "the release"


def open_findings(bench: Bench) -> dict[str, list[Finding]]:
    """By the file that they are about, if that is one of the copy's."""
    found, request = defaultdict(list), bench.stage.request
    references = {e.path for e in bench.report.artifacts if e.role == "reference"}
    alone = sum(e.role in ("reference", "export") for e in bench.report.artifacts) == 1
    calibrated = {n for n, deeds in bench.ledger.deeds.items() if any(d.calibrated for d in deeds)}
    for finding in bench.report.findings:
        name = finding.artifact
        # A repair goes on until it is proved. A new export stays all 8-bit unless it fails.
        unproved = name in calibrated - bench.ledger.added and is_lossy(finding)
        if not (calls_for_repair(finding) or (unproved and finding.outcome is not Outcome.WAIVED)):
            continue
        # The others are held to a reference as it is.
        spared = name in references and not alone and finding.outcome is not Outcome.FAIL
        ours = name is None or bench.stage.holds(request.locate(Path(name)))
        if ours and not (spared or beyond_repair(finding)):
            found[name or RELEASE].append(finding)
    return found


def climb(bench: Bench) -> bool:
    """Returns whether anything was changed."""
    changed = False
    spare_disputed_files(bench)
    for name, findings in open_findings(bench).items():
        for rung in _rungs(bench, name, findings):
            taken = [
                _succeeds(bench, name, step) for key, step in rung if bench.ledger.is_new(name, key)
            ]
            if any(taken):
                changed = True
                break
    return changed


def _succeeds(bench: Bench, name: str, step: Callable[[], object]) -> bool:
    """Run a step and return True, or record why it cannot be done and return False."""
    try:
        step()
    except (CannotError, ModelError) as error:
        bench.ledger.refusals[name] = str(error)
        return False
    return True


def _rungs(bench: Bench, name: str, findings: Sequence[Finding]) -> Iterator[Iterator[Step]]:
    yield _around_the_models(bench, name, findings)
    case = bench.cases.get(name)
    renames = any(isinstance(finding.remedy, r.Rename) for finding in findings)
    if case is None or renames or name in bench.ledger.spared:
        return
    failures = [f for f in findings if f.outcome is Outcome.FAIL and not _is_met_beside(case, f)]
    # No edit gives a file other weights, and a new export would undo any edit.
    if not any(finding.cause is Cause.WEIGHTS_DIFFER for finding in failures):
        yield in_place.steps_for(bench, case, findings)
    if failures and (case.problem or case is not case.evaluation.same_network[0]):
        rebuild = partial(anew.rebuild, bench, case, failures)
        yield iter([("export", rebuild)])
        if any(finding.cause is Cause.HOST_MISMATCH for finding in failures):
            yield iter([("export for the host", partial(rebuild, any_input=True))])


def _is_met_beside(case: Case, finding: Finding) -> bool:
    """By a new file of another format."""
    for_its_format = case.export.model.file_format.hosts
    return finding.cause is Cause.CONVERTER_INPUT or (
        finding.cause in FOR_A_HOST and not for_its_format
    )


def _around_the_models(bench: Bench, name: str, findings: Sequence[Finding]) -> Iterator[Step]:
    path, case = bench.stage.request.locate(Path(name)), bench.cases.get(name)
    for finding in findings:
        if isinstance(finding.remedy, r.Rename):
            yield "rename", partial(_rename, bench, path, finding, finding.remedy.suffix)
        elif isinstance(finding.remedy, r.NumberLabelsFromOne):
            yield "labels", partial(_number_from_one, bench, path, finding)
        elif finding.cause is Cause.MO_CONFIG_MISMATCH:
            yield "convert", partial(_convert_without, bench, path, finding)
        elif finding.cause is Cause.MISSING_FORMAT:
            yield "formats", partial(_add_formats, bench, finding)
        elif case and finding.cause is Cause.CONVERTER_INPUT:
            yield "convert", partial(_convert, bench, case, finding)
        elif case and _is_met_beside(case, finding):
            for kind in _kinds_for_hosts(bench):
                if bench.ledger.is_new(RELEASE, kind):
                    sources = bench.sources(case.evaluation)
                    yield kind, partial(anew.add_kind, bench, kind, sources, path.parent, finding)


def _kinds_for_hosts(bench: Bench) -> list[str]:
    return [host.kind for p in bench.release.targets if (host := hosts().get(p.name))]


def _rename(bench: Bench, path: Path, finding: Finding, suffix: str) -> None:
    if (target := path.with_suffix(suffix)).exists():
        raise CannotError(f"It should be named {target.name}, but there is such a file already.")
    path.rename(target)
    bench.stage.originals[target] = bench.stage.originals[path]
    bench.stage.add(target, instead_of=path)
    del bench.stage.replaced[target]  # the new name stays, whatever becomes of the file
    bench.record(bench.stage.name_of(target), finding, "rename", f"It was named {path.name}.")


def _number_from_one(bench: Bench, path: Path, finding: Finding) -> None:
    # Names and comments are matched too, so that nothing in them is taken for an id.
    ids = re.compile(r"""(?:"[^"\n]*"|'[^'\n]*'|#.*)|(\bid\s*:\s*)(\d+)""")
    text = ids.sub(lambda m: f"{m[1]}{int(m[2]) + 1}" if m[1] else m[0], read_text(path))
    path.write_bytes(text.encode())
    name = bench.stage.name_of(path)
    bench.record(name, finding, r.action_of(finding.remedy), "Its ids now count from 1.")


def _convert_without(bench: Bench, config: Path, finding: Finding) -> None:
    sources = bench.sources(bench.evaluations[0])
    model = anew.add_kind(bench, MO_KIND, sources, config.parent, finding)
    config.unlink()
    bench.stage.add(model, instead_of=config)
    words = "It was left out, since the new IR needs no such config."
    bench.record(bench.stage.name_of(config), finding, "leave-out", words)


def _add_formats(bench: Bench, finding: Finding) -> None:
    there = {export.model.format for export in bench.release.all_exports}
    for required in {*bench.release.config.settings.required_formats} - there:
        kind = next(
            (kind for kind, file_format in kinds().items() if file_format.format == required), None
        )
        if kind is None:
            raise CannotError(f"ssdgate cannot write a {required}. Export one.")
        anew.add_kind(bench, kind, bench.sources(bench.evaluations[0]), bench.stage.folder, finding)


def _convert(bench: Bench, case: Case, finding: Finding) -> None:
    artifact = case.export.model
    kind = next(iter(_kinds_for_hosts(bench)), next(iter(kinds())))
    sources = bench.sources(case.evaluation) or [anew.stand_in_for(bench, artifact)]
    model = anew.add_kind(bench, kind, sources, artifact.path.parent, finding)
    bench.stage.add(model, instead_of=artifact.path)
