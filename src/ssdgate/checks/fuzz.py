"""Rules that must hold on every image. Hypothesis searches for an image that breaks each."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from PIL import Image

from ssdgate.base.findings import Cause, Check, Figure, Judgement, ModelError, fails, passes
from ssdgate.base.tolerances import ON_ONE_IMAGE
from ssdgate.base.wording import command_line, plural
from ssdgate.checks.answers import DrawnImage
from ssdgate.checks.rules import NotRunError, Results, if_paired, rule, valid
from ssdgate.checks.search import Search, Trial
from ssdgate.checks.validity import FIX_THE_OUTPUTS
from ssdgate.evaluation.case import Case, once
from ssdgate.evaluation.fuzz_cache import Drawn, FuzzCache
from ssdgate.evaluation.fuzz_runner import FuzzResult, FuzzRunner
from ssdgate.images.files import open_picture
from ssdgate.images.picture import Picture, Pixels
from ssdgate.release.golden import pixels_sha256
from ssdgate.subjects.preprocessing import resize_image

# Gives a search its images. With one seed every rule gets the same ones, so each is run once.
Explore = Callable[[Search], None]

_BATCHES = 2


@dataclass(frozen=True)
class _Saved:
    path: Path

    def picture(self, name: str) -> Picture:
        return open_picture(self.path, name)

    def __str__(self) -> str:
        return self.path.name


@once
def _fuzz_cache(reference: Case) -> FuzzCache:
    return FuzzCache(reference.subject)


@once
def _fuzz_runner(case: Case) -> FuzzRunner | ModelError:
    request = case.release.request
    if not (request.fuzz or request.replay):
        raise NotRunError("fuzzing is off")
    valid(case)
    subject, pair = case.subject, if_paired(case)
    compares = pair is not None and pair.comparison.heads_agree
    cache = _fuzz_cache(case.reference or case)
    try:
        return FuzzRunner(subject, case.images.first, cache, compares=compares)
    except ModelError as error:
        return error


def _repeatable(case: Case) -> FuzzRunner:
    if isinstance(fuzzer := _fuzz_runner(case), ModelError) or not fuzzer.repeatable:
        raise NotRunError("blocked: it does not repeat its result")
    return fuzzer


def _valid_so_far(case: Case) -> FuzzRunner:
    fuzzer = _repeatable(case)
    if not all(result.valid for result in fuzzer.examined.values()):
        raise NotRunError("blocked: a drawn image gives invalid outputs")
    return fuzzer


@rule(Check.FUZZ, _fuzz_runner)
def same_image_gives_the_same_result(_: Case, fuzzer: FuzzRunner | ModelError) -> Results:
    if isinstance(fuzzer, ModelError):
        return [fuzzer.judgement]
    if fuzzer.repeatable:
        return [passes("The same image gives the same result each time.")]
    fix = "Export it for inference: with no dropout, random operator or variable update."
    return [fails("The same image gives another result each time.", fix, Cause.UNEXPLAINED)]


@rule(Check.FUZZ, _repeatable)
def outputs_stay_valid(case: Case, fuzzer: FuzzRunner, explore: Explore) -> Results:
    search = _search(case, _trial_of(fuzzer, lambda result: None), explore)
    return _report(case, search, "Its outputs are valid")


@rule(Check.FUZZ, _valid_so_far)
def image_before_changes_nothing(case: Case, fuzzer: FuzzRunner, explore: Explore) -> Results:
    trace = fails(
        f"Its result depends on the image before: after a drawn one, {fuzzer.control_image.name} "
        "gives another.",
        "Export it without state, or with its state as inputs and outputs.",
        Cause.UNEXPLAINED,
    )
    trial = _trial_of(fuzzer, lambda result: trace if result.leaves_a_trace else None)
    return _report(case, _search(case, trial, explore), "It keeps no state")


@rule(Check.FUZZ, _valid_so_far)
def raw_outputs_match_the_reference(case: Case, fuzzer: FuzzRunner, explore: Explore) -> Results:
    if fuzzer.tolerance is None:
        raise NotRunError("it does not agree with a reference ahead of NMS on the fixed images")
    # Healthy quantized files are far off on some odd frames, and no calibration fixes that.
    if (limit := ON_ONE_IMAGE.get(fuzzer.tolerance.precision)) is None:
        raise NotRunError("no limit holds for a quantized file on a single image")

    def too_far(result: FuzzResult) -> Judgement | None:
        if result.error <= limit:
            return None
        return fails(
            f"On a drawn image its error ahead of NMS is {result.error:.3f} (tolerance {limit}).",
            "Export it again from the reference's checkpoint.",
            Cause.UNEXPLAINED,
            figure=Figure("error on one image", result.error, limit),
        )

    search = _search(case, _trial_of(fuzzer, too_far), explore)
    if search.failure:
        return _report(case, search, "")
    gap = max(result.largest_gap for result in fuzzer.examined.values())
    images = plural(search.tried, "drawn image")
    claim = f"On {images}, no score is further from the reference's than {gap:.2g}."
    return [passes(claim, figure=Figure("gap between two scores", gap))]


@rule(Check.FUZZ, _valid_so_far, otherwise="it takes or returns no batches")
def batch_equals_its_images(case: Case, fuzzer: FuzzRunner, explore: Explore) -> Results:
    if case.export.spec.input.batch == 1:
        return []
    mixed = fails(
        "In a batch of two, a drawn image gives another result than alone.",
        "Export it with is_training=False, or with a batch of 1.",
        Cause.UNEXPLAINED,
    )
    results = set()

    def trial(drawn: Drawn) -> tuple[Judgement | None, float]:
        results.add(same := fuzzer.same_in_a_batch(drawn))
        return mixed if same is False else None, 0.0

    search = _search(case, trial, explore, _BATCHES + case.release.request.fuzz // 50)
    return _report(case, search, "A batch equals its single images") if results - {None} else []


def _trial_of(fuzzer: FuzzRunner, judge: Callable[[FuzzResult], Judgement | None]) -> Trial:
    """Return a trial that fails on invalid outputs, and otherwise asks `judge`."""

    def trial(drawn: Drawn) -> tuple[Judgement | None, float]:
        result = fuzzer.examine(drawn)
        if result.refusal:
            return result.refusal.judgement, 0.0
        if result.violation:
            message = f"On a drawn image, {result.violation}."
            return fails(message, FIX_THE_OUTPUTS, Cause.UNEXPLAINED), 0.0
        return judge(result), result.error

    return trial


def _search(case: Case, trial: Trial, explore: Explore, examples: int = 0) -> Search:
    request = case.release.request
    photos = () if case.images.generated else case.images.sample
    search = Search(trial, seed=request.seed, examples=examples or request.fuzz, photos=photos)
    if request.replay:
        search.try_one(_Saved(case.release.locate(request.replay)))
    else:
        explore(search)
    return search


def _report(case: Case, search: Search, claim: str) -> Results:
    if search.failure is None:
        return [passes(f"{claim} on {plural(search.tried, 'drawn image')}.")]
    drawn, broken = search.failure
    request, pixels = case.release.request, resize_image(case.export.spec, drawn.picture(""))
    try:
        asked = request.save_images and case.release.locate(request.save_images)
        file = _save(pixels, asked or case.images.scratch)
    except OSError:  # the finding matters more than where its image is saved
        file = _save(pixels, case.images.scratch)
    options = {key: getattr(request, key) for key in ("images", "reference", "config")}
    runtimes = (f"--runtime={runtime.name}={runtime.command}" for runtime in request.runtimes)
    command = command_line("check", request.paths, *runtimes, **options, replay=file)
    message = f"{broken.message} The smallest such image is {drawn}."
    found = replace(broken, message=message, also=f"To see it again: {command}", image=str(file))
    return [found, DrawnImage(pixels)]


def _save(pixels: Pixels, folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(file := folder / f"fuzz-{pixels_sha256(pixels)[:12]}.png")
    return file
