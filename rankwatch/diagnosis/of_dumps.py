"""The diagnosis of a hang from a folder of flight-recorder dumps."""

import io
import json
import pickle
import re
from pathlib import Path
from typing import NoReturn

from rankwatch.diagnosis import hang_wording
from rankwatch.diagnosis.collectives import Culprit, JobCalls, follow_waits
from rankwatch.diagnosis.flight_recorder import Dump, calls_in
from rankwatch.diagnosis.of_logs import LogDiagnosis
from rankwatch.errors import InputError
from rankwatch.store.diagnosis import Suspect
from rankwatch.text import plural
from rankwatch.typed_json import from_json

_NAME = re.compile(r"(.*?)(\d{1,7})(?:\.json|\.pkl|\.pickle)?", re.DOTALL)
_MAX_BYTES = 256 << 20
_PICKLE = b"\x80"


class _DataUnpickler(pickle._Unpickler):
    """Builds plain data and nothing else. The quicker unpickler in C lets one bad number claim gigabytes."""

    def find_class(self, module: str, name: str) -> NoReturn:
        raise pickle.UnpicklingError("it holds code, and a dump holds only data")


def explain_folder(folder: Path) -> LogDiagnosis:
    dumps, warnings = _read_folder(folder)
    job = calls_in({rank: [dump] for rank, dump in dumps.items()})
    if not (hang := follow_waits(job)):
        return LogDiagnosis(summary=f"no call is unfinished in {plural(len(dumps), 'dump')}", warnings=warnings)
    places = hang_wording.waiting_places(hang)
    suspects = []
    # A dump may be missing only because it was not copied.
    for culprit in sorted(hang.culprits, key=lambda culprit: culprit.rank not in dumps):
        waiters = {rank: places[rank] for rank in culprit.collective.waiting if rank in places}
        reason = "; ".join(filter(None, [_what_it_did(culprit, job), hang_wording.who_waits(waiters)]))
        suspects.append(Suspect("worker", culprit.rank, None, reason))
    return LogDiagnosis(
        tuple(suspects),
        summary=hang_wording.who_waits(places, hang.collective.waiting),
        collective=hang.collective,
        advice=hang_wording.remedy(hang),
        warnings=warnings,
    )


def _what_it_did(culprit: Culprit, job: JobCalls) -> str:
    if culprit.own_call:
        return hang_wording.own_call(culprit)
    return "is in no collective" if culprit.rank in job.ranks else "left no dump"


def _read_folder(folder: Path) -> tuple[dict[int, Dump], tuple[str, ...]]:
    """The dumps by rank, and a warning for each that cannot be read."""
    dumps: dict[int, Dump] = {}
    names: dict[int, str] = {}
    warnings = []
    try:
        files = sorted(path for path in folder.iterdir() if path.is_file())
    except OSError as error:
        raise InputError(f"Cannot read the folder {folder}: {error.strerror}.") from None
    for path in files:
        if not (numbered := _NAME.fullmatch(path.name)):
            continue
        try:
            dump = _read(path)
        # A damaged pickle may raise nearly anything.
        except Exception as error:
            warnings.append(f"{path.name} cannot be read as a dump: {str(error)[:200] or 'it is cut off'}.")
            continue
        rank = int(numbered[2])
        if dump and rank in dumps:
            raise InputError(
                f"{names[rank]} and {path.name} are both of rank {rank}. Give a folder with one job's dumps."
            )
        if dump:
            dumps[rank], names[rank] = dump, path.name
    if not dumps:
        advice = f"A dump's name ends in its rank. To read logs, name them, as in {folder / '*.log'}."
        raise InputError(" ".join([f"{folder} has no flight-recorder dumps.", *warnings[:1], advice]))
    return dumps, tuple(warnings)


def _read(path: Path) -> Dump | None:
    """None for a file of another kind."""
    with path.open("rb") as file:
        start = file.read(4096)
        is_json = start.decode("utf-8-sig", "replace").lstrip().startswith("{")
        if not (start.startswith(_PICKLE) or is_json):
            return None
        if path.stat().st_size > _MAX_BYTES:
            raise ValueError(f"it is over {_MAX_BYTES >> 20} MB")
        data = start + file.read()
    return from_json(json.loads(data) if is_json else _DataUnpickler(io.BytesIO(data)).load(), Dump)
