import ast
import graphlib
import subprocess
import sys
from pathlib import Path

import pytest

import rankwatch.profiles
from tests.lab import python36

PROFILES = Path(rankwatch.profiles.__file__).parent


def test_the_modules_import_each_other_in_no_circle():
    """import-linter takes them for other packages, since they go by the bare names that they have on a node."""
    imports = {}
    for path in [*PROFILES.glob("inject/*.py"), *PROFILES.glob("workloads/*.py")]:
        nodes = list(ast.walk(ast.parse(path.read_text())))
        imports[path.stem] = {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
        imports[path.stem] |= {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    order = list(graphlib.TopologicalSorter(imports).static_order())
    assert order.index("rankwatch_trace") < order.index("bench_scale")


@pytest.mark.parametrize("version", ["ours", "3.6"])
def test_the_probe_loads_without_the_frameworks_that_its_annotations_name(version):
    if not (python := sys.executable if version == "ours" else python36()):
        pytest.skip("needs Python 3.6")
    names = [path.stem for path in PROFILES.glob("inject/rankwatch_*.py")]
    script = f"import sys, {', '.join(names)}; print(*sys.modules)"
    loaded = subprocess.check_output([python, "-B", "-c", script], cwd=PROFILES / "inject", text=True).split()
    assert not {"torch", "mxnet", "transformers", "lightning"}.intersection(loaded)
