"""`rankwatch pipeline` and `rankwatch experiments`, through the real command line and SSH."""

import json
import shutil
from pathlib import Path

import pytest

from tests.lab import Lab, Rankwatch, until
from tests.workflows.experiments.helpers import AGAIN, JOB, NEW, calls, config, run_of, shown, stages_called, states

HOSTILE = "a b; $(touch pwned) 'q' {first}"


def test_stages_run_in_order_and_get_the_best_snapshot(rankwatch, project, folder):
    (project / "job.toml").write_text(JOB + 'hosts = "n2"')
    done = rankwatch.json(*NEW, "-H", "n1", "--set", f"note={HOSTILE}", "--stages", "export,train,prepare")
    best = str(folder / "snapshots/step-2.ckpt")
    assert calls(folder) == [["prepare", HOSTILE], ["train", "0.5:0.2:0.3", "1"], ["export", best, "0.2", HOSTILE]]
    assert (done["experiment_id"], done["model_dir"]) == ("one", str(folder))
    assert (done["stages"], done["best_snapshot"], done["best_loss"]) == (["prepare", "train", "export"], best, 0.2)
    assert config(folder).items() >= {"note": HOSTILE, "first": "1", "best_loss": "0.2"}.items()
    assert (folder / "optim.log").read_text() == rankwatch("logs", run_of(done, "train"), "--rank", 0).stdout
    assert [run["hosts"][0]["name"] for run in rankwatch.json("ls")["runs"]] == ["n2", "n1", "n1"]
    refused = rankwatch(*NEW, "-H", "n1", check=False)
    assert refused.returncode == 2 and "--resume_experiment_id one" in refused.stderr


@pytest.mark.slow
def test_every_training_log_is_kept_and_counts(rankwatch, project, folder, home):
    rankwatch(*NEW, "--stages", "train", "--set", "note=kept")
    first_log = (folder / "optim.log").read_text()
    rankwatch(*AGAIN, "--stages", "train", "--set", "losses=0.4:0.25", "--set", "first=4")
    assert (folder / "optim0.log").read_text() == first_log and "step 5" in (folder / "optim.log").read_text()
    assert config(folder)["best_loss"] == "0.2"
    # The folder is enough: nothing is needed from the machine that started it.
    shutil.rmtree(home)
    (folder / "snapshots/step-2.ckpt").unlink()
    rankwatch(*AGAIN, "--stages", "export")
    assert calls(folder)[2:] == [["export", str(folder / "snapshots/step-5.ckpt"), "0.25", "kept"]]
    assert config(folder)["best_loss"] == "0.25"


@pytest.mark.slow
def test_stop_resume_pick_and_forget(rankwatch, project, folder):
    (project / "hold-train").touch()
    assert rankwatch(*NEW, "--pick", "--detach").stdout == "one\n"
    until(lambda: "train" in stages_called(folder))
    assert rankwatch("experiments", "one", "--forget", check=False).returncode == 1
    assert states(rankwatch.json("experiments", "one", "--stop"))["train"] == "stopped"
    assert not rankwatch.job_processes()
    (project / "hold-train").unlink()
    watcher = rankwatch.start("experiments", "g/one", "--resume")
    until(lambda: shown(rankwatch)["state"] == "picking")
    assert "1, 2, 3" in rankwatch("experiments", "one", "--pick", 9, check=False).stderr
    assert "export" not in stages_called(folder)
    rankwatch("experiments", "one", "--pick", 3)
    assert "--pick STEP" in watcher.communicate()[1] and watcher.returncode == 0
    assert calls(folder)[-1][:3] == ["export", str(folder / "snapshots/step-3.ckpt"), "0.3"]
    rankwatch("experiments", "g", "--forget")
    assert rankwatch.json("experiments") == {"experiments": []} and (folder / "config.txt").exists()


@pytest.mark.slow
def test_a_grid_takes_the_free_hosts_and_is_ranked(rankwatch, project):
    (project / "hold-train").touch()
    rankwatch("run", "-H", "n1", "--detach", "--", "sleep", "600")
    # A run that has lost its supervisor still uses its host.
    rankwatch.kill_supervisors()
    until(lambda: rankwatch.json("ls", "--offline")["runs"][0]["state"] == "unknown")
    grid = ("--grid", "losses=0.4,0.1,0.3", "--directory_format", "l{losses}", "--stages", "train")
    watcher = rankwatch.start("pipeline", "job.toml", "-H", "n[1-3]", "--json", *grid)
    until(lambda: calls(project / "experiments/g/l0.4") and calls(project / "experiments/g/l0.1"))
    hosts = {each["experiment_id"]: each["host"] for each in shown(rankwatch, "g")["experiments"]}
    assert hosts == {"l0.4": "n2", "l0.1": "n3", "l0.3": None}
    (project / "hold-train").unlink()
    assert [each["best_loss"] for each in json.loads(watcher.communicate()[0])["experiments"]] == [0.1, 0.3, 0.4]
    assert [line.split()[:2] for line in rankwatch("experiments").stdout.splitlines()[2:]] == [
        ["1", "l0.1"],
        ["2", "l0.3"],
        ["3", "l0.4"],
    ]


@pytest.mark.slow
def test_a_grid_gives_each_experiment_several_hosts_which_resuming_keeps(rankwatch, project):
    def hosts_of(name):
        run = run_of(shown(rankwatch, name), "prepare")
        return run and [host["name"] for host in rankwatch.json("status", run)["hosts"]]

    (project / "hold-prepare").touch()
    grid = ("--grid", "note=a,b,c", "--directory_format", "{note}", "--stages", "prepare", "--hosts-per-experiment", 2)
    watcher = rankwatch.start("pipeline", "job.toml", "-H", "n[1-5]", *grid)
    until(lambda: all(len(calls(project / "experiments/g" / name)) == 2 for name in "ab"))
    assert [hosts_of(f"g/{name}") for name in "abc"] == [["n1", "n2"], ["n3", "n4"], None]
    assert "waits for 2 hosts" in shown(rankwatch, "g/c")["reason"]
    (project / "hold-prepare").unlink()
    watcher.communicate()
    assert watcher.returncode == 0 and len(hosts_of("g/c")) == 2
    rankwatch("pipeline", "job.toml", "--resume_experiment_id", "b", "--stages", "prepare")
    assert hosts_of("g/b") == ["n3", "n4"] and len(calls(project / "experiments/g/b")) == 4


@pytest.mark.slow
def test_files_are_made_where_the_stages_run(project, home):
    (project / "job.toml").write_text(JOB.replace("stage.py", str(project / "stage.py")) + 'hosts = "n3"')
    # This path leads into each host's own home, as if they had separate disks.
    flags = ("-H", "n2", "--cwd", "~", "--model-dir", "/proc/self/cwd/models")
    with Lab(project / "lab", hosts=3, separate_homes=True) as lab:
        rankwatch = Rankwatch(home, lab.env, project)
        (theirs := lab.home_of("n3") / "models/g/one/snapshots").mkdir(parents=True)
        (theirs / "step-2.ckpt").write_text("its own")
        (theirs.parent / "config.txt").write_text("another experiment's")
        try:
            assert "on n3 holds config.txt" in rankwatch(*NEW, *flags, check=False).stderr
            (theirs.parent / "config.txt").unlink()
            rankwatch(*NEW, *flags)
        finally:
            rankwatch.close()
        unused, trainer, exporter = (lab.home_of(host) / "models/g/one" for host in ("n1", "n2", "n3"))
        assert (stages_called(trainer), stages_called(exporter)) == (["prepare", "train"], ["export"])
        assert config(trainer)["best_loss"] == config(exporter)["best_loss"] == "0.2"
        assert [path.read_text() for path in sorted(exporter.glob("snapshots/*"))] == ["weights 0.2", "its own"]
        assert not unused.exists() and not (project / "models").exists()


def test_a_new_experiment_replaces_no_file_of_the_users(rankwatch, folder):
    folder.mkdir(parents=True)
    (folder / "config.txt").write_text("mine")
    refused = rankwatch(*NEW, check=False)
    assert refused.returncode == 2 and "holds config.txt already" in refused.stderr
    assert [path.read_text() for path in folder.iterdir()] == ["mine"]


def test_a_dry_run_sets_up_and_does_not_use_up_the_id(rankwatch, project, folder):
    for _ in range(2):
        printed = rankwatch(*NEW, "--dry-run", "--set", "note=a b").stdout
    assert f"prepare on localhost: python3 stage.py prepare {folder} 'a b'" in printed
    assert config(folder)["note"] == "a b" and (folder / "snapshots").is_dir() and not calls(folder)


@pytest.mark.slow
def test_a_failed_stage_gives_the_log_of_the_rank_that_failed(rankwatch, project):
    command = '["sh", "-c", "test $RANK = 0 || { echo boom; exit 1; }"]'
    (project / "job.toml").write_text(f'[[stage]]\nname = "a"\nper_host = 2\ncommand = {command}')
    [stage] = rankwatch.json("pipeline", "job.toml", check=False)["stage_details"]
    assert Path(stage["log"]).read_text() == "boom\n"
