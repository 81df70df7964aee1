"""Properties that hold on every single image, searched by Hypothesis."""

import os
import shlex
import subprocess
import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from hypothesis import strategies as st
from msgspec.structs import replace
from PIL import Image

from ssdgate.base.findings import Answer, ArtifactError, Check, Finding, NotRun, Outcome
from ssdgate.checks.preconditions import paired, sound
from ssdgate.diagnosis.experiment import Experiment
from ssdgate.images import strategies
from ssdgate.images.files import open_picture
from ssdgate.images.frames import Frame
from ssdgate.images.picture import Picture, Pixels
from ssdgate.images.scenes import Colour
from ssdgate.release.golden import pixels_sha256
from ssdgate.release.request import Request
from ssdgate.survey.drawings import Drawn
from ssdgate.survey.properties import Examiner
from ssdgate.survey.search import Search
from ssdgate.survey.subject import Subject

# A short search cannot be counted on to draw these, and they break the most.
_ALWAYS = ((255, 255, 255), (128, 128, 128), (255, 0, 0))
_BATCHES = 2
_TO_FIND_IT_AGAIN = 50
_WORTH_A_WARNING = 0.25  # a score this far off can turn into a detection, or stop being one


@dataclass(frozen=True)
class _Saved:
    path: Path

    def picture(self, name: str) -> Picture:
        return open_picture(self.path, name)

    def __str__(self) -> str:
        return self.path.name


def holds_on_any_scene(subject: Subject, scenes: st.SearchStrategy[Drawn] | None = None) -> Answer:
    """By default on scenes, degenerate frames and edits of the user's photos."""
    survey, request = subject.survey, subject.survey.release.request
    if not (request.fuzz or request.replay):
        return NotRun("fuzzing is off")
    if isinstance(runner := sound(subject), NotRun):
        return runner
    pair = paired(subject)
    compares = isinstance(pair, Experiment) and pair.comparison.heads_agree
    try:
        examiner = Examiner(runner, survey.first_picture, survey.drawings, compares=compares)
    except ArtifactError as error:
        return [
            Finding(Check.FUZZ, subject.name, error.outcome, str(error), error.cause, error.fix)
        ]
    search = Search(request.seed, survey.drawings)
    if request.replay:
        saved = _Saved(request.locate(request.replay))
        search.try_one(examiner.examine, saved)
        if examiner.tries_batches:
            search.try_one(examiner.examine_in_a_batch, saved)
    else:
        _explore(search, examiner, subject, scenes)

    if search.failure:
        drawn, problem = search.failure
        message = f"{problem} The smallest such image is {drawn}."
        found = Finding(Check.FUZZ, subject.name, Outcome.FAIL, message, problem.cause, problem.fix)
        return [_with_picture(found, subject, drawn)]
    if search.widest and (gap := search.widest[1].largest) > _WORTH_A_WARNING:
        message = (
            f"A score is off by {gap:.2f} on {search.widest[0]}. Healthy quantized files do that "
            "on some flat or odd frames."
        )
        fix = "If it will see such frames, calibrate on some."
        found = Finding(Check.FUZZ, subject.name, Outcome.WARN, message, fix=fix)
        return [_with_picture(found, subject, search.widest[0])]
    held = "It keeps its contract and no state" + (
        ", and agrees with the reference," if compares else ""
    )
    batched = " A batch equals its single images." if examiner.batches else ""
    message = f"{held} on {search.tried} drawn images.{batched}"
    return [Finding(Check.FUZZ, subject.name, Outcome.PASS, message)]


def _explore(
    search: Search, examiner: Examiner, subject: Subject, given: st.SearchStrategy[Drawn] | None
) -> None:
    examples, survey = subject.survey.release.request.fuzz, subject.survey
    kinds: list[st.SearchStrategy[Drawn]] = [strategies.scenes(), strategies.degenerate_frames()]
    if survey.sample and not survey.generated:
        kinds.append(strategies.photo_edits(survey.sample))
    for colour in () if given is not None else _ALWAYS:
        search.try_one(examiner.examine, Frame(colour))
        if search.failure:
            search.run(examiner.examine, _darker_than(colour), _TO_FIND_IT_AGAIN)
            return
    kinds = kinds if given is None else [given]
    for number, kind in enumerate(kinds):
        if not search.failure:
            search.run(examiner.examine, kind, len(range(number, examples, len(kinds))))
    if examiner.tries_batches and not search.failure:
        search.run(examiner.examine_in_a_batch, kinds[0], _BATCHES + examples // 50)


def _darker_than(colour: Colour) -> st.SearchStrategy[Frame]:
    """Hypothesis shrinks only what it drew itself."""
    shades = st.integers(0, 255).map(lambda level: tuple(v * level // 255 for v in colour))
    return st.builds(Frame, shades)


def _with_picture(finding: Finding, subject: Subject, drawn: Drawn) -> Finding:
    request, contract = subject.survey.release.request, subject.observed.export.contract
    assert contract
    pixels = drawn.picture("").fitted(contract.size.value, contract.resize.value, contract.fill)
    file = _save(pixels, request.locate(request.save_images) if request.save_images else None)
    subject.observed.drawn = pixels
    fix = f"{finding.fix} To see it again: {_replay_command(request, file)}"
    return replace(finding, fix=fix, image=str(file))


def _save(pixels: Pixels, folder: Path | None) -> Path:
    file = (folder or _scratch_folder()) / f"fuzz-{pixels_sha256(pixels)[:12]}.png"
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(file)
    except OSError:
        if folder is None:
            raise
        return _save(pixels, None)  # the finding matters more than where its picture is
    return file


@cache
def _scratch_folder() -> Path:
    """Not the current folder, which may be the release."""
    return Path(tempfile.mkdtemp(prefix="ssdgate-images-"))


def _replay_command(request: Request, file: Path) -> str:
    options = {
        "images": request.images,
        "reference": request.reference,
        "config": request.config,
        "replay": file,
    }
    words = [f"--{name}={value}" for name, value in options.items() if value]
    words += [f"--runtime={runtime.name}={runtime.command}" for runtime in request.runtimes]
    join = subprocess.list2cmdline if os.name == "nt" else shlex.join
    return join(["ssdgate", "check", *map(str, request.paths), *words])
