import json

PROBED = {"RANKWATCH_PROBE": ".", "RANK": "3"}


def written(tmp_path):
    return [json.loads(line) for line in (tmp_path / "worker-3.probe").read_text().splitlines()]


def test_records_of_a_process_and_its_fork_stay_whole(python, tmp_path):
    code = """
        import os, rankwatch_records as records
        records.write("first")
        child = os.fork()
        for number in range(500):
            records.write("count", number=number, text="x" * 300)
        os.waitpid(child, 0) if child else os._exit(0)
    """
    python(code, **PROBED)
    first, *counts = written(tmp_path)
    assert [record["number"] for record in counts if record["pid"] == first["pid"]] == list(range(500))
    assert len(counts) == 1000


def test_a_file_that_took_our_descriptor_is_left_alone(python, tmp_path):
    code = """
        import os, rankwatch_records as records
        records.write("one")
        os.closerange(3, 100)
        with open("mine", "w"):
            records.write("two")
    """
    python(code, **PROBED)
    assert ([record["kind"] for record in written(tmp_path)], (tmp_path / "mine").read_text()) == (["one", "two"], "")


def test_a_hook_fails_alone_and_once(python, tmp_path):
    code = """
        import rankwatch_records as records
        @records.hook
        def broken():
            print("tried")
            return 1 / 0
        print(broken(), broken(), records.hook(int)("7"))
    """
    result = python(code, **PROBED)
    assert (result.stdout, result.stderr) == ("tried\nNone None 7\n", "")
    [fault] = written(tmp_path)
    assert (fault["hook"], fault["error"]) == ("__main__.broken", "ZeroDivisionError: division by zero")


def test_what_the_jobs_signal_handler_raises_inside_a_hook_reaches_the_job(python, tmp_path):
    code = """
        import os, signal, time, rankwatch_records as records
        def stop(number, frame):
            raise RuntimeError("preempted")
        signal.signal(signal.SIGUSR1, stop)
        try:
            records.hook(lambda: (os.kill(os.getpid(), signal.SIGUSR1), time.sleep(5)))()
        except RuntimeError as error:
            print(error)
    """
    assert python(code, **PROBED).stdout == "preempted\n"


def test_a_folder_that_has_gone_harms_nothing(python):
    code = "import rankwatch_records as records; print(records.write('one'))"
    assert python(code, **PROBED | {"RANKWATCH_PROBE": "gone"}).stdout == "0\n"
