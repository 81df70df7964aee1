"""The checks that the suites make. Each takes the `ssd_target` fixture; `ssd_expect` its answer."""

from ssdgate.checks.accuracy import accuracy_holds
from ssdgate.checks.application import application_agrees
from ssdgate.checks.baseline import fits_the_baseline
from ssdgate.checks.contract import declarations_hold
from ssdgate.checks.detections import detections_agree
from ssdgate.checks.evidence import has_evidence
from ssdgate.checks.fuzz import holds_on_any_scene
from ssdgate.checks.golden import matches_goldens
from ssdgate.checks.heads import heads_agree
from ssdgate.checks.latency import WORKER_CLOCK, within_budget
from ssdgate.checks.platforms import fits_its_targets, mo_configs_fit
from ssdgate.checks.postprocess import follows_own_settings, settings_agree
from ssdgate.checks.side_files import side_files_agree
from ssdgate.checks.validity import loads, scores_are_valid, shapes_are_valid

__all__ = [
    "WORKER_CLOCK",
    "accuracy_holds",
    "application_agrees",
    "declarations_hold",
    "detections_agree",
    "fits_its_targets",
    "fits_the_baseline",
    "follows_own_settings",
    "has_evidence",
    "heads_agree",
    "holds_on_any_scene",
    "loads",
    "matches_goldens",
    "mo_configs_fit",
    "scores_are_valid",
    "settings_agree",
    "shapes_are_valid",
    "side_files_agree",
    "within_budget",
]
