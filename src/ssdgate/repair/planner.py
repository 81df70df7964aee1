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
from ssdgate.repair import patches, reexport
from ssdgate.repair.patches import Step
from ssdgate.repair.repairable import FOR_A_HOST, calls_for_repair, is_lossy, why_unrepairable
from ssdgate.repair.rounds import RepairRound
from ssdgate.repair.safeguards import mark_disputed_files
from ssdgate.sidefiles.text import read_text

RELEASE = "the release"


def open_findings(current: RepairRound) -> dict[str, list[Finding]]:
    """By the file that they are about, if that is one of the copy's."""
    found, task = defaultdict(list), current.copy.task
    references = {e.path for e in current.report.artifacts if e.role == "reference"}
    alone = sum(e.role in ("reference", "export") for e in current.report.artifacts) == 1
    calibrated = {
        n for n, applied in current.log.applied.items() if any(d.calibrated for d in applied)
    }
    for finding in current.report.findings:
        name = finding.artifact
        # A repair goes on until it is proved. A new export stays all 8-bit unless it fails.
        unproved = name in calibrated - current.log.added and is_lossy(finding)
        if not (calls_for_repair(finding) or (unproved and finding.outcome is not Outcome.WAIVED)):
            continue
        # The others are held to a reference as it is.
        disputed = name in references and not alone and finding.outcome is not Outcome.FAIL
        ours = name is None or current.copy.holds(task.locate(Path(name)))
        if ours and not (disputed or why_unrepairable(finding)):
            found[name or RELEASE].append(finding)
    return found


def apply_next_repairs(current: RepairRound) -> bool:
    """Returns whether anything was changed."""
    changed = False
    mark_disputed_files(current)
    for name, findings in open_findings(current).items():
        for group in candidate_repairs(current, name, findings):
            taken = [
                _succeeds(current, name, step)
                for key, step in group
                if current.log.is_new(name, key)
            ]
            if any(taken):
                changed = True
                break
    return changed


def _succeeds(current: RepairRound, name: str, step: Callable[[], object]) -> bool:
    """Run a step and return True, or record why it cannot be done and return False."""
    try:
        step()
    except (CannotError, ModelError) as error:
        current.log.refusals[name] = str(error)
        return False
    return True


def candidate_repairs(
    current: RepairRound, name: str, findings: Sequence[Finding]
) -> Iterator[Iterator[Step]]:
    yield _file_repairs(current, name, findings)
    case = current.cases.get(name)
    renames = any(isinstance(finding.remedy, r.Rename) for finding in findings)
    if case is None or renames or name in current.log.disputed:
        return
    failures = [
        f for f in findings if f.outcome is Outcome.FAIL and not _needs_another_format(case, f)
    ]
    # No edit gives a file other weights, and a new export would undo any edit.
    if not any(finding.cause is Cause.WEIGHTS_DIFFER for finding in failures):
        yield patches.steps_for(current, case, findings)
    if failures and (case.problem or case is not case.same_network[0]):
        rebuild = partial(reexport.rebuild, current, case, failures)
        yield iter([("export", rebuild)])
        if any(finding.cause is Cause.HOST_MISMATCH for finding in failures):
            yield iter([("export for the host", partial(rebuild, any_input=True))])


def _needs_another_format(case: Case, finding: Finding) -> bool:
    """By a new file of another format."""
    for_its_format = case.export.model.file_format.hosts
    return finding.cause is Cause.CONVERTER_INPUT or (
        finding.cause in FOR_A_HOST and not for_its_format
    )


def _file_repairs(current: RepairRound, name: str, findings: Sequence[Finding]) -> Iterator[Step]:
    path, case = current.copy.task.locate(Path(name)), current.cases.get(name)
    for finding in findings:
        if isinstance(finding.remedy, r.Rename):
            yield "rename", partial(_rename, current, path, finding, finding.remedy.suffix)
        elif isinstance(finding.remedy, r.NumberLabelsFromOne):
            yield "labels", partial(_number_from_one, current, path, finding)
        elif finding.cause is Cause.MO_CONFIG_MISMATCH:
            yield "convert", partial(_convert_without, current, path, finding)
        elif finding.cause is Cause.MISSING_FORMAT:
            yield "formats", partial(_add_formats, current, finding)
        elif case and finding.cause is Cause.CONVERTER_INPUT:
            yield "convert", partial(_convert, current, case, finding)
        elif case and _needs_another_format(case, finding):
            for kind in _kinds_for_hosts(current):
                if current.log.is_new(RELEASE, kind):
                    sources = current.sources(case)
                    yield (
                        kind,
                        partial(reexport.add_export, current, kind, sources, path.parent, finding),
                    )


def _kinds_for_hosts(current: RepairRound) -> list[str]:
    return [host.kind for p in current.release.targets if (host := hosts().get(p.name))]


def _rename(current: RepairRound, path: Path, finding: Finding, suffix: str) -> None:
    if (target := path.with_suffix(suffix)).exists():
        raise CannotError(f"It should be named {target.name}, but there is such a file already.")
    path.rename(target)
    current.copy.originals[target] = current.copy.originals[path]
    current.copy.add(target, instead_of=path)
    del current.copy.replaced[target]  # the new name stays, whatever becomes of the file
    current.record(current.copy.name_of(target), finding, "rename", f"It was named {path.name}.")


def _number_from_one(current: RepairRound, path: Path, finding: Finding) -> None:
    # Names and comments are matched too, so that nothing in them is taken for an id.
    ids = re.compile(r"""(?:"[^"\n]*"|'[^'\n]*'|#.*)|(\bid\s*:\s*)(\d+)""")
    text = ids.sub(lambda m: f"{m[1]}{int(m[2]) + 1}" if m[1] else m[0], read_text(path))
    path.write_bytes(text.encode())
    name = current.copy.name_of(path)
    current.record(name, finding, r.action_of(finding.remedy), "Its ids now count from 1.")


def _convert_without(current: RepairRound, config: Path, finding: Finding) -> None:
    sources = current.sources(current.evaluations[0])
    model = reexport.add_export(current, MO_KIND, sources, config.parent, finding)
    config.unlink()
    current.copy.add(model, instead_of=config)
    words = "It was left out, since the new IR needs no such config."
    current.record(current.copy.name_of(config), finding, "leave-out", words)


def _add_formats(current: RepairRound, finding: Finding) -> None:
    there = {export.model.format for export in current.release.all_exports}
    for required in {*current.release.config.settings.required_formats} - there:
        kind = next(
            (kind for kind, file_format in kinds().items() if file_format.format == required), None
        )
        if kind is None:
            raise CannotError(f"ssdgate cannot write a {required}. Export one.")
        reexport.add_export(
            current, kind, current.sources(current.evaluations[0]), current.copy.folder, finding
        )


def _convert(current: RepairRound, case: Case, finding: Finding) -> None:
    model = case.export.model
    kind = next(iter(_kinds_for_hosts(current)), next(iter(kinds())))
    sources = current.sources(case) or [reexport.make_runnable_source(current, model)]
    added = reexport.add_export(current, kind, sources, model.path.parent, finding)
    current.copy.add(added, instead_of=model.path)
