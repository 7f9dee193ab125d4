"""What the probe makes of a thread's stack, on our Python and on 3.6."""

import json

SAMPLED = """
    import gc, json, os, time, dis, rankwatch_steps, rankwatch_work
    rankwatch_work.install(None)
    torch = {"time": time}
    exec(compile("def all_reduce():\\n time.sleep(0.03)", "/x/torch/distributed/distributed_c10d.py", "exec"), torch)

    def evaluate():
        time.sleep(0.03)

    def test():  # It holds the loop, so it is no evaluation.
        os.makedirs("sampling")
        open("sampling/a-2.ask", "w").close()
        step = 0
        while not os.path.exists("sampling/a.0.json"):
            time.sleep(0.03)
            torch["all_reduce"]()
            evaluate()
            step += 1
            rankwatch_steps.note_trainer_step(step, None)

    test()
    assert gc.isenabled() and not gc.callbacks
"""


def test_work_waiting_and_evaluation_are_told_apart(python, tmp_path):
    python(SAMPLED, RANK="0", RANKWATCH_PROBE=str(tmp_path), RANKWATCH_STACKS=str(tmp_path / "probe"))
    sample = json.loads((tmp_path / "sampling/a.0.json").read_text())
    seen = {(stack["activity"], sample["frames"][stack["frames"][0]][0]) for stack in sample["stacks"]}
    assert seen >= {("work", "test"), ("wait", "all_reduce"), ("aside", "evaluate")} and ("aside", "test") not in seen
    kinds = [json.loads(line)["kind"] for line in (tmp_path / "worker-0.probe").read_text().splitlines()]
    assert "work" in kinds and "fault" not in kinds


def test_patches_are_taken_back_unless_the_job_has_wrapped_them(python):
    python("""
        from rankwatch_patching import Patches
        class Owner:
            kept = wrapped = 0
        patches = Patches()
        for name in ("kept", "kept", "wrapped", "new"):
            patches.set(Owner, name, object())
        Owner.wrapped = 2
        patches.undo()
        assert (Owner.kept, Owner.wrapped, hasattr(Owner, "new")) == (0, 2, False)
    """)
