import json
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rankwatch.backends import packing
from rankwatch.backends.agent import light, loader

leaves = st.none() | st.booleans() | st.integers() | st.floats() | st.text()
values = st.recursive(leaves, lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner), max_leaves=8)


@given(values, st.booleans())
def test_json_is_that_of_the_standard_library(value, ensure_ascii):
    text = json.dumps(value, ensure_ascii=ensure_ascii, separators=(",", ":"))
    assert light.to_json(value, ensure_ascii) == text
    assert repr(light.from_json(text + "  ")) == repr(json.loads(text))


@pytest.mark.parametrize("text", ["", "{", '{"a":1}}', '{"a":1', "[1,]", '"\n"'])
def test_broken_json_is_a_value_error(text):
    with pytest.raises(ValueError):
        light.from_json(text)


def test_a_launch_imports_nothing_slow():
    """The loader is run as on a node, with an entry that reports what the launch's modules brought in."""
    report = """
sys.meta_path.insert(0, Importer(packed))
agent = __import__(PACKAGE, fromlist=["server", "starting", "network", "keeper"])
assert agent.wire.Decoder().feed(agent.wire.encode({"a": [1.5, None]})) == [({"a": [1.5, None]}, b"")]
print(*sys.modules)
"""
    size, rest = packing.agent_payload().split(b"\n", 1)
    stage = rest[: int(size)].rpartition(b"\nboot(")[0] + report.encode()
    sent = b"%d\n" % len(stage) + stage + rest[int(size) :]
    command = [sys.executable, "-I", "-S", "-c", loader.FIRST_STAGE, "0"]
    imported = set(subprocess.check_output(command, input=sent).decode().split())
    assert "rankwatch_agent.keeper" in imported
    assert not imported & {"typing", "importlib", "collections", "re", "enum", "json", "socket", "subprocess"}
