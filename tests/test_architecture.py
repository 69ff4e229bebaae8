"""The import graph is layered and acyclic, and each library is confined to its own modules."""

import ast
import re
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import hillcar_tui
from hillcar_tui.core.methods import METHODS

PACKAGE_DIRECTORY = Path(hillcar_tui.__file__).parent
LAYERS = (
    ("common",),
    ("jit", "formats"),
    ("core",),
    ("simulation", "loaders"),
    ("checking", "practice", "storage", "figures"),
    ("views", "session", "api"),
    ("ui", "gym"),
    ("cli",),
    ("", "__main__"),  # "" is the root package.
)
LAYER_INDEX = {package: index for index, packages in enumerate(LAYERS) for package in packages}
SYNTAX_TREES = {
    ".".join(path.relative_to(PACKAGE_DIRECTORY.parent).with_suffix("").parts).removesuffix(".__init__"): (
        ast.parse(path.read_text("utf-8"))
    )
    for path in PACKAGE_DIRECTORY.rglob("*.py")
}


def find_imported_modules(tree):
    """Yield every module that `tree` imports, including those in functions and under TYPE_CHECKING."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"relative import at line {node.lineno}"
            for alias in node.names:
                submodule = f"{node.module}.{alias.name}"
                yield submodule if submodule in SYNTAX_TREES else node.module


IMPORTS = {module: set(find_imported_modules(tree)) for module, tree in SYNTAX_TREES.items()}


def get_package(module):
    """Return "core" for hillcar_tui.core.settings."""
    return module.partition(".")[2].partition(".")[0]


def iterate_nodes_outside_core():
    for module, tree in SYNTAX_TREES.items():
        if get_package(module) != "core":
            yield from ((module, node) for node in ast.walk(tree))


def test_imports_between_packages_target_a_lower_layer():
    violations = [
        (importer, imported)
        for importer, imported_modules in IMPORTS.items()
        for imported in imported_modules & SYNTAX_TREES.keys()
        if get_package(imported) != get_package(importer)
        and LAYER_INDEX[get_package(imported)] >= LAYER_INDEX[get_package(importer)]
    ]
    assert violations == []


def test_import_graph_with_deferred_imports_has_no_cycle():
    sorted_modules = TopologicalSorter(IMPORTS).static_order()  # A CycleError lists the cycle's modules.
    assert set(sorted_modules) >= IMPORTS.keys()


@pytest.mark.parametrize(
    ("library", "allowed_importers"),
    [
        ("numba", ["jit"]),
        ("matplotlib", ["figures"]),
        ("plotext", ["views.primitives.line_plot"]),
        ("textual", ["ui", "cli.commands.app"]),
        ("rich", ["views", "ui", "cli"]),
    ],
)
def test_library_is_imported_only_by_its_allowed_modules(library, allowed_importers):
    allowed_prefixes = tuple(f"hillcar_tui.{name}." for name in allowed_importers)
    importers = [
        importer
        for importer, imported_modules in IMPORTS.items()
        if any(imported.partition(".")[0] == library for imported in imported_modules)
    ]
    assert importers
    assert [importer for importer in importers if not f"{importer}.".startswith(allowed_prefixes)] == []


def test_public_names_exist_and_have_docstrings():
    assert [name for name in hillcar_tui.__all__ if not getattr(hillcar_tui, name).__doc__] == []


def test_package_has_the_typing_marker():
    assert (PACKAGE_DIRECTORY / "py.typed").exists()


@pytest.mark.slow
def test_modules_outside_core_contain_no_method_name():
    violations = [
        (module, node.value)
        for module, node in iterate_nodes_outside_core()
        if isinstance(node, ast.Constant) and node.value in METHODS
    ]
    assert violations == []


def test_modules_outside_core_never_test_for_a_world_or_method_class():
    world_classes = {"Car", "HillCar", "ClassicCar", "PacmanWorld", "TabularWorld"}
    method_classes = {"Learner", "LearnerDefinition", "Planner", "Learning", "Planning"}
    violations = [
        (module, node.lineno)
        for module, node in iterate_nodes_outside_core()
        if isinstance(node, ast.Call)
        and getattr(node.func, "id", None) == "isinstance"
        and (world_classes | method_classes) & set(re.findall(r"\w+", ast.unparse(node.args[1])))
    ]
    assert violations == []
