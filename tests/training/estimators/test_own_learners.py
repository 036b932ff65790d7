"""scikit-learn gives base classes, splitters and metrics. Every learner is ours."""

import ast
import pkgutil

import sklearn

from tests.support.needs import ROOT

ALLOWED = {"base", "exceptions", "metrics", "model_selection", "utils"}
OTHERS = {"xgboost", "lightgbm", "catboost", "torch", "tensorflow", "keras"}


def imported(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_no_source_file_imports_a_learner():
    forbidden = {module.name for module in pkgutil.iter_modules(sklearn.__path__)} - ALLOWED
    folders = ("milliner", "training", "models", "service", "clients")
    names = {
        (str(path), *name.split("."), "")[:3]
        for folder in folders
        for path in (ROOT / folder).rglob("*.py")
        for name in imported(path)
    }
    assert "ensemble" in forbidden
    assert any(package == "sklearn" for _, package, _ in names)
    assert not [
        (path, package, part)
        for path, package, part in names
        if package in OTHERS or (package == "sklearn" and part in forbidden)
    ]
