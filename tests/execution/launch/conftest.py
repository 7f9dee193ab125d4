import contextlib
import itertools

import pytest

from tests.lab import Lab, Rankwatch


@pytest.fixture
def cluster(home, tmp_path):
    """Makes a lab of the test's own, with these options, and the command line for it, which runs in its home."""
    numbers = itertools.count()
    with contextlib.ExitStack() as stack:

        def make(kind=Lab, hosts=2, **options):
            lab = stack.enter_context(kind(tmp_path / f"lab{next(numbers)}", hosts=hosts, **options))
            return lab, stack.enter_context(contextlib.closing(Rankwatch(home, lab.env, lab.home)))

        yield make
