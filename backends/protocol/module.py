"""How a typed method becomes a request to the agent."""

import functools
import inspect
from collections.abc import Awaitable, Callable
from typing import ClassVar, Protocol, TypeVar, cast

from rankwatch.hosts.host import Host
from rankwatch.typed_json import from_json

Stub = TypeVar("Stub", bound=Callable[..., Awaitable[object]])


class Caller(Protocol):
    """What a stub needs of a Fleet, which itself uses stubs."""

    async def call(self, host: Host, op: str, data: bytes, /, *, wait_s: float | None) -> object: ...


class AgentModule:
    """One module of the agent on one host. `wait_s` is how long each of its answers may take."""

    name: ClassVar[str]

    def __init__(self, fleet: Caller, host: Host, wait_s: float | None = 60) -> None:
        self.fleet, self.host, self.wait_s = fleet, host, wait_s


def remote(stub: Stub) -> Stub:
    """Call the agent's function of the same name and parameters. A parameter named `data` travels as raw bytes."""

    @functools.wraps(stub)
    async def call(module: AgentModule, *args: object, **keywords: object) -> object:
        signature = inspect.signature(stub)
        bound = signature.bind(module, *args, **keywords)
        bound.apply_defaults()
        arguments = {name: value for name, value in bound.arguments.items() if name != "self"}
        data = arguments.pop("data", b"")
        op = f"{module.name}.{stub.__name__}"
        reply = await module.fleet.call(module.host, op, data, wait_s=module.wait_s, **arguments)
        return from_json(reply, signature.return_annotation)

    return cast(Stub, call)
