import ast
import graphlib
from pathlib import Path

import rankwatch.profiles.inject

SOURCES = {path.stem: path for path in Path(rankwatch.profiles.inject.__file__).parent.glob("rankwatch_*.py")}


def test_the_modules_import_each_other_in_no_circle():
    """import-linter takes them for other packages, since they go by the bare names that they have on a node."""
    imports = {name: set() for name in SOURCES}
    for name, path in SOURCES.items():
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                imports[name].update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                imports[name].add(node.module)
    order = list(graphlib.TopologicalSorter(imports).static_order())
    assert order.index("rankwatch_rank") < order.index("rankwatch_records")


def test_each_module_loads_without_its_framework(python):
    """Annotations name the frameworks' classes, and what Python 3.6 lacks."""
    loaded = python(f"import sys, {', '.join(SOURCES)}; print(*sys.modules)").stdout.split()
    assert not {"torch", "mxnet", "transformers", "lightning"}.intersection(loaded)
