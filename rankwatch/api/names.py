"""The names that a shell can complete. No host is asked, so that Tab never waits."""

from rankwatch.hosts import saved
from rankwatch.profiles.catalog import profile_names
from rankwatch.store.listing import RunListing


def of_runs() -> list[str]:
    statuses, _ = RunListing().read()
    return list(dict.fromkeys(["last", *(name for status in statuses for name in (status.name, status.id))]))


def of_profiles() -> list[str]:
    return profile_names()


def of_host_lists() -> list[str]:
    return [f"@{name}" for name in saved.names()]
