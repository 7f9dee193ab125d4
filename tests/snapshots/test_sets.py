"""A snapshot is all the files of one step. These are of logs, so no probe helps."""

import os

import pytest

from tests.snapshots.helpers import LOSSES, log_of, pruned, save, save_all, states, with_source

SHARD = "model_step{}_rank{}.pt"


def write(folder, step, names):
    """Each file is a whole zip archive, or JSON."""
    for name in names.split():
        save(folder / name, step)
        if name.endswith(".json"):
            (folder / name).write_text("{}")
            os.utime(folder / name, (1e9 + step, 1e9 + step))


def save_shards(folder, ranks=range(4)):
    for step in LOSSES:
        write(folder, step, " ".join(SHARD.format(step, rank) for rank in range(4)))
    return "".join(
        f"step {step} val_loss={loss}\n"
        + "".join(f"saved checkpoint to {folder}/{SHARD.format(step, r)}\n" for r in ranks)
        for step, loss in LOSSES.items()
    )


def fetched(text, target, folder=None):
    async def action(source):
        await source.fetch(await source.plan_fetch(source.find(), str(target)))

    with_source(text, action, folder)
    return sorted(str(path.relative_to(target)) for path in target.rglob("*") if path.is_file())


def kept(text, count, folder=None):
    async def action(source):
        return {os.path.basename(one.path): one.reason for one in source.plan_pruning(count).kept}

    return with_source(text, action, folder)


def test_shards_are_fetched_and_pruned_together(tmp_path):
    text = save_shards(ck := tmp_path / "ck")
    assert fetched(text, tmp_path / "out") == [SHARD.format(20, rank) for rank in range(4)]
    assert pruned(text, 1) == []
    assert sorted(os.listdir(ck)) == [SHARD.format(step, rank) for step in (20, 50) for rank in range(4)]


def test_shards_that_no_log_names_are_fetched_but_keep_their_set_from_being_pruned(tmp_path):
    text = save_shards(ck := tmp_path / "ck", ranks=[0])
    assert len(fetched(text, tmp_path / "out")) == 4
    assert kept(text, 1)[SHARD.format(10, 0)] == f"nothing proves that this run wrote {SHARD.format(10, 1)}"
    pruned(text, 1)
    assert len(os.listdir(ck)) == 20


@pytest.mark.parametrize("rank", [0, 1, 3])
def test_a_step_that_lacks_a_shard_is_partial(tmp_path, rank):
    text = save_shards(tmp_path)
    (tmp_path / SHARD.format(20, rank)).unlink()
    assert list(states(tmp_path, text).values()) == ["ok", "partial", "ok", "ok", "ok"]


def test_a_lora_rank_is_no_shard(tmp_path):
    write(tmp_path, 10, "lora_rank8_step10.pt lora_rank16_step10.pt")
    assert states(tmp_path) == {"lora_rank16_step10.pt": "ok", "lora_rank8_step10.pt": "ok"}


def test_a_moving_average_goes_with_its_model_and_is_not_deleted_without_proof(tmp_path):
    ck = save_all(tmp_path / "ck")
    for step in (10, 20, 30, 40):
        save(ck / f"m_ema_{step}.pt", step + 1)
    assert states(ck, log_of(ck)) == {f"m_{step}.pt": "ok" for step in (10, 20, 30, 40)} | {"m_50.pt": "partial"}
    assert fetched(log_of(ck), tmp_path / "out") == ["m_20.pt", "m_ema_20.pt"]
    assert kept(log_of(ck), 1)["m_ema_10.pt"] == "nothing proves that this run wrote it"
    pruned(log_of(ck), 1, str(ck))
    assert sorted(path.name for path in ck.glob("m_??.pt")) == ["m_20.pt", "m_40.pt", "m_50.pt"]
    assert len(list(ck.glob("m_ema*"))) == 4


def test_two_models_of_one_step_are_ranked_apart(tmp_path):
    folds = {"fold0_step1.pt": 0.5, "fold1_step1.pt": 0.1, "fold2_step1.pt": 0.9}
    for at, name in enumerate(folds):
        save(tmp_path / name, at)
    pruned("".join(f"step 1 val_loss={v}\nsaved checkpoint to {tmp_path}/{name}\n" for name, v in folds.items()), 1)
    assert sorted(os.listdir(tmp_path)) == ["fold1_step1.pt", "fold2_step1.pt"]


def test_what_the_log_does_not_name_stays(tmp_path):
    others = ["vit_base_patch16_224.pth", "other_20.pt", "m_35.pt", "final.pt", "final_ema.pt"]
    write(save_all(tmp_path), 1, " ".join(others))
    text = f"step 5 val_loss=2\nsaved model to {tmp_path}/final.pt\nstep 224 val_loss=3\n" + log_of(tmp_path)
    reasons = kept(text, 1, str(tmp_path))
    assert (reasons["final.pt"], reasons["m_35.pt"]) == (
        "its name has no step",
        "nothing proves that this run wrote it",
    )
    pruned(text, 1, str(tmp_path))
    assert sorted(os.listdir(tmp_path)) == sorted([*others, "m_20.pt", "m_50.pt"])


@pytest.mark.parametrize("target", ["checkpoint-10", "checkpoint-10/model.pt", "{}/checkpoint-10/"])
def test_what_a_link_points_to_stays(tmp_path, target):
    for step in LOSSES:
        write(tmp_path / f"checkpoint-{step}", step, "model.pt")
    (tmp_path / "best").symlink_to(target.format(tmp_path))
    text = log_of(tmp_path, "checkpoint-{}")
    problems = pruned(text, 1, meanwhile=lambda: (tmp_path / "good").symlink_to("checkpoint-30"))
    assert problems == [f"{tmp_path}/checkpoint-30 was not deleted: the link good now points to it."]
    assert not (tmp_path / "checkpoint-40").exists()
    assert (tmp_path / "checkpoint-10/model.pt").exists()


def test_a_linked_subfolder_is_fetched_and_never_deleted(tmp_path):
    write(tmp_path / "shared", 1, "vocab.json")
    for step in LOSSES:
        write(folder := tmp_path / f"ck/checkpoint-{step}", step, "model.pt")
        (folder / "tokenizer").symlink_to(tmp_path / "shared")
        (folder / "itself").symlink_to(".")
    text = log_of(tmp_path / "ck", "checkpoint-{}")
    assert fetched(text, tmp_path / "out") == ["checkpoint-20/model.pt", "checkpoint-20/tokenizer/vocab.json"]
    pruned(text, 1)
    assert sorted(os.listdir(tmp_path / "ck")) == ["checkpoint-20", "checkpoint-50"]
    assert os.listdir(tmp_path / "shared") == ["vocab.json"]


TRAINER = "config.json pytorch_model.bin training_args.bin optimizer.pt rng_state_0.pth trainer_state.json"
DEEPSPEED = (
    "mp_rank_00_model_states.pt zero_pp_rank_0_mp_rank_00_optim_states.pt zero_pp_rank_1_mp_rank_00_optim_states.pt"
)


@pytest.mark.parametrize(
    ("name", "files"),
    [
        ("checkpoint-{}", TRAINER),
        ("global_step{}", DEEPSPEED),
        ("step_{}", "__0_0.distcp __1_0.distcp .metadata"),
        ("step_{}", "__0_0.distcp __1_0.distcp __0.metadata __1.metadata"),
        ("iter_{:07}", "mp_rank_00/model_optim_rng.pt mp_rank_01/model_optim_rng.pt"),
        ("epoch_{}", "state_0.pt state_1.pt state_2.pt"),
        ("epoch_{}", "config.json model.pt optimizer.pt random_states_0.pkl random_states_1.pkl"),
    ],
)
def test_a_folder_that_was_cut_off_after_any_file_is_partial(tmp_path, name, files):
    write(tmp_path / name.format(1), 1, files)
    for count, file in enumerate(files.split(), 1):
        write(tmp_path / name.format(2), 2, file)
        assert list(states(tmp_path).values()) == ["ok", "ok" if count == len(files.split()) else "partial"], file


@pytest.mark.parametrize("files", ["config.json", "rng_state_1.pth", TRAINER.removesuffix(" trainer_state.json")])
def test_a_trainers_first_folder_needs_its_marker(tmp_path, files):
    write(tmp_path / "checkpoint-5", 5, files)
    assert states(tmp_path) == {"checkpoint-5": "partial"}


def test_a_marker_that_was_cut_off_is_none(tmp_path):
    write(tmp_path / "checkpoint-5", 5, TRAINER)
    (tmp_path / "checkpoint-5/trainer_state.json").write_text('{"global_step": 5, "log_hi')
    assert states(tmp_path) == {"checkpoint-5": "partial"}


@pytest.mark.parametrize(("written", "second"), [(1, "partial"), (3, "ok")])
def test_megatrons_pointer_must_have_reached_a_snapshot_unless_the_job_has_gone_back(tmp_path, written, second):
    for step in (1, 2):
        write(tmp_path / f"iter_{step:07}", step, "mp_rank_00/model_optim_rng.pt")
    (pointer := tmp_path / "latest_checkpointed_iteration.txt").write_text("1\n")
    os.utime(pointer, (1e9 + written, 1e9 + written))
    assert list(states(tmp_path).values()) == ["ok", second]


def test_the_folders_of_lightning_and_orbax_are_found(tmp_path):
    names = [f"lightning_logs/version_{n}/checkpoints/epoch={n}-step={n + 1}0.ckpt" for n in (0, 1)]
    write(tmp_path, 1, " ".join(names))
    write(tmp_path, 2, "100/_CHECKPOINT_METADATA 100/default/d/1f3a 200/_CHECKPOINT_METADATA 200/default/d/9c0b")
    write(tmp_path, 3, "300.orbax-checkpoint-tmp-0/default/d/77")
    assert states(tmp_path) == dict.fromkeys([*names, "100", "200"], "ok")
