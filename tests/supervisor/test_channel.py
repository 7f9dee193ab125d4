import asyncio
import math
import socket

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rankwatch.errors import InputError, RankwatchError
from rankwatch.supervisor import channel
from rankwatch.supervisor.channel import Declined, Request, Unavailable
from rankwatch.supervisor.process import channel_over


class Echo(Request, frozen=True):
    text: str
    number: int | float

    async def perform(self, target, progress) -> tuple[str, int | float]:
        progress(self.text)
        if self.text in target:
            raise target[self.text]
        return self.text, self.number


class Deed(Request, frozen=True):
    is_repeatable = False

    async def perform(self, target, progress) -> None:
        try:
            progress("begun")
            await asyncio.Event().wait()
        finally:
            await asyncio.sleep(0.01)
            target["undone"] = True


async def pair(target):
    ours, theirs = socket.socketpair()
    return await channel_over(ours, None), await channel_over(theirs, target)


@given(st.text() | st.just("caf\udce9"), st.integers() | st.floats())
def test_any_text_and_any_number_arrive_as_they_are(text, number):
    async def ask():
        client, server = await pair({})
        told = []
        answer = await client.ask(Echo(text, number), told.append)
        await asyncio.gather(client.close(), server.close())
        return told, answer

    assert repr(asyncio.run(ask())) == repr(([text], (text, number)))


@pytest.mark.parametrize(
    ("raised", "kind", "said"),
    [
        (InputError("no such rank"), InputError, "no such rank"),
        (OSError(28, "No space left", "a.json"), RankwatchError, "a.json: No space left"),
        (Declined("locked out"), Declined, "locked out"),
        (KeyError("oops"), RankwatchError, "(?s)bug in rankwatch.*KeyError"),
    ],
)
async def test_an_error_arrives_as_its_kind_and_the_channel_goes_on(raised, kind, said):
    client, _ = await pair({"fail": raised})
    with pytest.raises(RankwatchError, match=said) as caught:
        await client.ask(Echo("fail", 0))
    assert type(caught.value) is kind
    assert await client.ask(Echo("", math.inf)) == ("", math.inf)
    await client.close()


async def test_a_cancelled_deed_is_undone_before_its_caller_goes_on():
    client, _ = await pair(target := {})
    asking = asyncio.create_task(client.ask(Deed(), lambda _: asking.cancel()))
    await asyncio.wait([asking])
    assert (asking.cancelled(), target) == (True, {"undone": True})
    await client.close()


async def test_a_side_that_leaves_ends_the_wait_of_the_other():
    client, server = await pair({})
    begun = asyncio.Event()
    asking = asyncio.create_task(client.ask(Deed(), lambda _: begun.set()))
    await begun.wait()
    await server.close()
    with pytest.raises(Unavailable):
        await asking
    with pytest.raises(Declined):
        await client.ask(Deed())


async def test_a_request_that_was_given_up_is_not_performed_when_the_other_side_wakes(monkeypatch):
    monkeypatch.setattr(channel, "_BEAT_S", 0.001)
    ours, theirs = socket.socketpair()
    client, performed = await channel_over(ours, None), []
    with pytest.raises(Unavailable, match="does not answer"):
        await client.ask(Echo("late", 0))
    monkeypatch.undo()

    class Witness(dict):
        def __contains__(self, text):
            return bool(performed.append(text))

    await channel_over(theirs, Witness())
    while client.is_silent:
        await asyncio.sleep(0)
    await client.ask(Echo("now", 0))
    assert performed == ["now"]
    await client.close()
