import importlib
import inspect
import pkgutil

import pytest

from rankwatch.backends import protocol
from rankwatch.backends.protocol.module import AgentModule

for found in pkgutil.iter_modules(protocol.__path__):
    importlib.import_module(f"{protocol.__name__}.{found.name}")

STUBS = [
    pytest.param(module, stub, id=f"{module.name}.{name}")
    for module in AgentModule.__subclasses__()
    for name, stub in vars(module).items()
    if hasattr(stub, "__wrapped__")
]


@pytest.mark.parametrize(("module", "stub"), STUBS)
def test_the_agent_takes_what_a_stub_sends(module, stub):
    function = getattr(importlib.import_module(f"rankwatch.backends.agent.{module.name}"), stub.__name__)
    sent = list(inspect.signature(stub).parameters)[1:]
    assert set(inspect.signature(function).bind(**dict.fromkeys(sent)).arguments) == set(sent)
