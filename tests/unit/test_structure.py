"""The seams hold: suites state every rule, and formats stay in their folders."""

import ast
import importlib
import pkgutil
import re
from collections import Counter, defaultdict
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import ssdgate
from ssdgate import checks
from ssdgate.base.bundle import SUITES
from ssdgate.base.tolerances import Precision, tolerance_for
from ssdgate.evaluation.costs import Setting
from ssdgate.formats import registry
from ssdgate.runtimes.registry import runtimes

PACKAGE = Path(ssdgate.__file__).parent
TESTS = {
    node.name: node
    for file in SUITES.glob("test_*.py")
    for node in ast.parse(file.read_text()).body
    if isinstance(node, ast.FunctionDef) and node.name.startswith("test_")
}


def rules_in(tree):
    return [
        f"{n.value.id}.{n.attr}"
        for n in ast.walk(tree)
        if isinstance(n, ast.Attribute)
        and isinstance(n.value, ast.Name)
        and f"{n.value.id}.{n.attr}" in RULES
    ]


def defined_rules():
    made_by_the_decorator = checks.validity.it_loads.__code__
    for module in (m for m in pkgutil.iter_modules(checks.__path__) if not m.ispkg):
        path = Path(checks.__path__[0], f"{module.name}.py")
        imported = {
            alias.name
            for node in ast.walk(ast.parse(path.read_text()))
            if isinstance(node, ast.ImportFrom)
            for alias in node.names
        }
        for name, value in vars(importlib.import_module(f"ssdgate.checks.{module.name}")).items():
            if getattr(value, "__code__", None) is made_by_the_decorator and name not in imported:
                yield f"{module.name}.{name}"


RULES = {*defined_rules()}


def test_each_test_states_one_rule_and_each_rule_has_one_test():
    used = {name: rules_in(test) for name, test in TESTS.items()}
    assert [name for name, test in TESTS.items() if not ast.get_docstring(test)] == []
    assert [name for name, rules in used.items() if len(rules) != 1] == []
    expected = Counter(RULES - {"application.matches_an_export"})  # it needs the user's code
    expected["settings.costs_few_detections"] = len(Setting)
    assert Counter(rules[0] for rules in used.values()) == expected


def test_every_rule_is_in_a_public_group():
    assert {*rules_in(ast.parse(Path(checks.__file__).read_text()))} == RULES


@pytest.mark.parametrize("precision", Precision)
def test_the_suites_state_the_tolerances_in_force(precision):
    def stated(test):
        row = re.search(rf"^{precision} +(.*)", ast.get_docstring(TESTS[test]), re.MULTILINE)
        return [*map(float, row[1].split())]

    t = tolerance_for(precision)
    assert stated("test_heads_agree") == [t.scores.fine, t.boxes.fine, t.scores.broken]
    assert stated("test_detections_agree") == [t.matched, t.disagreement.broken]
    assert stated("test_it_matches_the_goldens") == [t.golden_score, t.golden_corner]


def nodes_in(*folders, but=()):
    for file in PACKAGE.rglob("*.py"):
        if (folder := file.relative_to(PACKAGE).parts[0]) in (folders or [folder]):
            nodes = (
                [] if folder in (*but, "_bundle") else ast.walk(ast.parse(file.read_text("utf-8")))
            )
            yield from ((f"{file.relative_to(PACKAGE)}", node) for node in nodes)


def test_only_formats_and_runtimes_know_one_by_name():
    names = {b.format for b in registry.FORMATS} | {*runtimes(), *registry.hosts()}
    folders = "|".join(file.parent.name for file in PACKAGE.glob("formats/*/format.py"))
    found = [
        file
        for file, node in nodes_in(but=["formats", "runtimes"])
        if (isinstance(node, ast.Constant) and node.value in names)
        or (
            isinstance(node, ast.ImportFrom)
            and re.match(rf"ssdgate.formats.({folders})", node.module)
        )
    ]
    assert found == []


def test_no_rule_or_diagnosis_starts_an_evaluation():
    calls = nodes_in("checks", "diagnosis")
    assert [
        f for f, n in calls if getattr(n, "attr", None) in ("run", "prepare", "evaluation")
    ] == []


def test_no_module_imports_one_that_imports_it():
    imports = defaultdict(set)
    for file, node in nodes_in("evaluation", "subjects", "diagnosis", "heads"):
        if isinstance(node, ast.ImportFrom):
            imports[f"ssdgate.{file[:-3]}".replace("/", ".")].add(node.module)
    assert [*TopologicalSorter(imports).static_order()]


def test_the_only_loose_module_is_the_api():
    assert {file.stem for file in PACKAGE.glob("*.py")} == {"__init__", "__main__", "api"}
