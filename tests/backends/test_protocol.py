import importlib
import inspect
import pkgutil

import pytest

from rankwatch.backends import protocol
from rankwatch.backends.fleet import Fleet
from rankwatch.backends.protocol.files import Entry, Files, FileState
from rankwatch.backends.protocol.module import AgentModule
from rankwatch.backends.transports.local import LocalTransport
from rankwatch.hosts.host import Host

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


async def test_files_come_back_typed(tmp_path):
    host, path = Host("localhost"), str(tmp_path / "new" / "caf\udce9.bin")
    async with Fleet(LocalTransport()) as fleet:
        files = Files(fleet, host)
        await fleet.write(host, path, b"\0\xff")
        assert [piece async for piece in fleet.read(host, path)] == [b"\0\xff"]
        assert await files.walk(str(tmp_path)) == {"new/caf\udce9.bin": 2}
        assert (await files.listing(str(tmp_path))).entries == (Entry("new", is_dir=True),)
        there, gone = await files.inspect([path, "gone"], cwd=str(tmp_path))
    assert (there.state, there.size, gone.state) == (FileState.OK, 2, FileState.MISSING)
