"""Properties that hold on every single image, searched by Hypothesis."""

import hashlib
import shlex
import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from hypothesis import strategies as st
from PIL import Image

from ssdgate.checks.preconditions import paired, sound
from ssdgate.diagnosis.case import Pair
from ssdgate.findings import Answer, ArtifactError, Check, Finding, NotRun, Outcome
from ssdgate.images import strategies
from ssdgate.images.files import open_picture
from ssdgate.images.frames import Frame
from ssdgate.images.picture import Picture
from ssdgate.images.scenes import black_picture
from ssdgate.request import Request
from ssdgate.survey.properties import Examiner
from ssdgate.survey.search import Drawn, Search
from ssdgate.survey.survey import Subject

# A short search cannot be counted on to draw these, and they break the most.
_ALWAYS = ((255, 255, 255), (128, 128, 128), (255, 0, 0))
_BATCHES = 2
_WORTH_A_WARNING = 0.25  # a score this far off can turn into a detection, or stop being one


@dataclass(frozen=True)
class _Saved:
    path: Path

    def picture(self, name: str) -> Picture:
        return open_picture(self.path, name)


def holds_on_any_scene(subject: Subject, scenes: st.SearchStrategy[Drawn] | None = None) -> Answer:
    """By default on scenes, degenerate frames and edits of the user's photos."""
    request = subject.survey.release.request
    if not (request.fuzz or request.replay):
        return NotRun("fuzzing is off")
    if isinstance(runner := sound(subject), NotRun):
        return runner
    pair = paired(subject)
    reference = pair.reference if isinstance(pair, Pair) and pair.comparison.heads_agree else None
    try:
        examiner = Examiner(runner, reference, [*subject.survey.sample, black_picture()][0])
    except ArtifactError as error:
        return [
            Finding(Check.FUZZ, subject.name, error.outcome, str(error), error.cause, error.fix)
        ]
    search = Search(request.seed)
    if request.replay:
        saved = _Saved(request.locate(request.replay))
        search.try_one(examiner.examine, saved)
        if examiner.tries_batches:
            search.try_one(examiner.examine_in_a_batch, saved)
    else:
        _explore(search, examiner, subject, scenes)

    if search.failure:
        drawn, problem = search.failure
        return [
            _pictured(
                subject, drawn, Outcome.FAIL, f"{problem} The smallest such scene is", problem
            )
        ]
    if search.widest and search.widest[1].largest > _WORTH_A_WARNING:
        message = (
            f"On one drawn image a score is off by {search.widest[1].largest:.2f}. Healthy "
            "quantized files do that on flat or odd frames. The image is"
        )
        advice = ArtifactError("", fix="If it will see such frames, calibrate on some.")
        return [_pictured(subject, search.widest[0], Outcome.WARN, message, advice)]
    held = "It keeps its contract and no state" + (
        ", and agrees with the reference," if reference else ""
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
    if given is None:
        for colour in _ALWAYS:
            search.try_one(examiner.examine, Frame(colour))
            if search.failure:
                darker = st.tuples(*(st.integers(0, level) for level in colour))
                shades = st.integers(0, 255).map(lambda n, c=colour: tuple(v * n // 255 for v in c))  # type: ignore[misc]
                search.run(examiner.examine, st.builds(Frame, shades | darker), 50)
                return
    else:
        kinds = [given]
    for number, kind in enumerate(kinds):
        if not search.failure:
            search.run(examiner.examine, kind, len(range(number, examples, len(kinds))))
    if examiner.tries_batches and not search.failure:
        search.run(examiner.examine_in_a_batch, kinds[0], _BATCHES + examples // 50)


def _pictured(
    subject: Subject, drawn: Drawn, outcome: Outcome, message: str, problem: ArtifactError
) -> Finding:
    request, contract = subject.survey.release.request, subject.observed.target.contract
    assert contract
    pixels = drawn.picture("").fitted(contract.size.value, contract.resize.value, contract.fill)
    folder = request.locate(request.save_images) if request.save_images else _scratch_folder()
    file = folder / f"fuzz-{hashlib.sha256(pixels.tobytes()).hexdigest()[:12]}.png"
    folder.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(file)
    subject.observed.drawn = pixels
    fix = f"{problem.fix} To see it again: {_replay_command(request, file)}"
    return Finding(
        Check.FUZZ,
        subject.name,
        outcome,
        f"{message} {drawn}.",
        problem.cause,
        fix,
        image=str(file),
    )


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
    return shlex.join(["ssdgate", "check", *map(str, request.paths), *words])
