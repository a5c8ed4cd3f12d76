"""The layout is as docs/architecture.md says."""

import ast
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
FOLDERS = {
    "gym_switchmaze": ROOT / "gym_switchmaze",
    "switchmaze_detectors": ROOT / "detectors" / "switchmaze_detectors",
    "switchmaze_agents": ROOT / "agents" / "switchmaze_agents",
    "switchmaze_bench": ROOT / "scripts" / "switchmaze_bench",
}
MOST_FILES = 12


def layers():
    """The line of the page's listing on which each folder or top-level file stands."""
    listing = re.search("```text\n(.*?)```", (ROOT / "docs/architecture.md").read_text(), re.S)[1]
    found = {}
    for number, line in enumerate(listing.splitlines()):
        names = line.strip().split("  ")[0]
        if not line.startswith(" "):
            package = Path(names).name
        else:
            found |= {f"{package}.{name.strip('/')}": number for name in names.split()}
    return found


LAYERS = layers()
SOURCES = {
    ".".join(path.relative_to(folder.parent).with_suffix("").parts): path
    for folder in FOLDERS.values()
    for path in folder.rglob("*.py")
}


def layer_of(module):
    package, _, rest = module.partition(".")
    if not rest or rest.startswith("__"):  # a package's own names may come from any of its layers
        return max(number for name, number in LAYERS.items() if name.startswith(f"{package}."))
    return LAYERS[f"{package}.{rest.split('.')[0]}"]


def imports_of(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            for name in (f"{node.module}.{alias.name}" for alias in node.names):
                yield name if name in SOURCES else node.module


@pytest.mark.parametrize("package", FOLDERS)
def test_imports_point_up_the_listing(package):
    for module, path in SOURCES.items():
        for imported in imports_of(path) if module.startswith(package) else ():
            if imported.split(".")[0] in FOLDERS:
                assert layer_of(imported) <= layer_of(module), f"{module} imports {imported}"


def test_the_listing_names_what_exists():
    existing = {".".join(module.split(".")[:2]) for module in SOURCES if ".__" not in module}
    assert LAYERS.keys() == existing


def test_only_the_compiler_knows_numba():
    knowing = {module for module, path in SOURCES.items() if "numba" in imports_of(path)}
    assert knowing == {"gym_switchmaze.runtime.compiler"}


def test_folders_are_small_and_in_the_wheel():
    listed = (ROOT / "setup.cfg").read_text().split()
    for module, path in SOURCES.items():
        if path.name == "__init__.py":
            assert module.removesuffix(".__init__") in listed
            assert len([*path.parent.glob("[!_]*.py")]) <= MOST_FILES
