import random

import pytest

from rankwatch.via import mirror

GROWING = ["journal.jsonl", "attempts/1/worker-0.log", "attempts/1/worker-1.log", "attempts/1/order"]
REPLACED = ["picked.json", "killed", "attempts/1/cleanup.json"]


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("seed", range(20))
def test_a_copy_ends_equal_whatever_changes_and_is_lost_on_the_way(seed, tmp_path, monkeypatch):
    monkeypatch.setattr(mirror, "_BATCH_BYTES", 50)
    chance, source, copy, copied = random.Random(seed), tmp_path / "source", tmp_path / "copy", {}
    (source / "attempts/1").mkdir(parents=True)
    for turn in range(40):
        with (source / chance.choice(GROWING)).open("ab") as file:
            file.write(chance.randbytes(chance.randrange(120)))
        record = source / chance.choice(REPLACED)
        record.unlink(missing_ok=True) if chance.random() < 0.3 else record.write_bytes(chance.randbytes(turn))
        changes = mirror.changes_in(source, copied, with_logs=chance.random() < 0.7)
        if chance.random() < 0.2:
            copied = mirror.stamps_of(copy, True)
        else:
            mirror.apply(copy, changes)
    is_complete = False
    while not is_complete:
        mirror.apply(copy, changes := mirror.changes_in(source, copied, True))
        is_complete = changes.is_complete
    assert contents(copy) == contents(source)


def test_a_piece_stays_inside_the_folder(tmp_path):
    with pytest.raises(ValueError, match="outside"):
        mirror.store_piece(tmp_path / "run", mirror.Piece("attempts/../../x.json", 0, b"", 0))
