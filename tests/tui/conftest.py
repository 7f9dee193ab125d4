import asyncio

import pytest
import textual.app
import textual.pilot

_MOST_TURNS = 200  # A screen that is reading a backlog is never idle.


@pytest.fixture(autouse=True)
def keys_take_effect_in_turn(monkeypatch):
    """After a key, Textual waits until the process uses little CPU, which on a busy machine is at once.

    The next key could then overtake the dialog that the last one opens. So also wait until the loop has nothing to do.
    """
    by_cpu_time = textual.pilot.wait_for_idle

    async def wait_for_idle(*args, **options):
        await by_cpu_time(*args, **options)
        for _ in range(_MOST_TURNS):
            if not asyncio.get_running_loop()._ready:
                return
            await asyncio.sleep(0)

    for module in (textual.app, textual.pilot):
        monkeypatch.setattr(module, "wait_for_idle", wait_for_idle)
