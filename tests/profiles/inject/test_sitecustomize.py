import pytest

TRACED = {"RANKWATCH_TRACE_HOOKS": "1", "RANKWATCH_TRACE_DIR": "trace"}
LOADED = "import sys; print(*sorted(name for name in sys.modules if name.startswith(('rankwatch_', 'faulth'))))"


def test_the_users_own_runs_once_and_is_the_one_imported(python, tmp_path):
    (tmp_path / "user/sitecustomize.py").write_text("print('mine'); MARK = 7")
    result = python("import sitecustomize, rankwatch_trace; print(sitecustomize.MARK)", **TRACED)
    assert (result.stdout, result.stderr) == ("mine\n7\n", "")


def test_an_error_in_the_users_own_is_reported_as_without_us(python, tmp_path):
    (tmp_path / "user/sitecustomize.py").write_text("raise ValueError('my own')")
    result = python("import rankwatch_trace; print('ran')", **TRACED)
    assert (result.stdout, "ValueError: my own" in result.stderr) == ("ran\n", True)


def test_it_loads_only_what_is_switched_on(python):
    assert (
        python(LOADED, **TRACED, RANKWATCH_STACKS="stacks").stdout
        == "faulthandler rankwatch_collectives rankwatch_imports rankwatch_probe rankwatch_threads\n"
    )
    assert python(LOADED, **TRACED | {"RANKWATCH_TRACE_HOOKS": "0"}).stdout == "\n"


def test_a_folder_that_cannot_be_made_harms_nothing(python, tmp_path):
    (tmp_path / "file").touch()
    result = python("print('ran')", RANKWATCH_STACKS="file/stacks")
    assert (result.stdout, result.stderr) == ("ran\n", "")


@pytest.mark.parametrize("framework", ["mxnet", "torch"])
def test_a_hook_that_does_not_fit_says_so_once(python, tmp_path, framework):
    (tmp_path / f"user/{framework}.py").write_text("VERSION = 99")
    code = f"import importlib, {framework} as it; print(importlib.reload(it).VERSION)"
    result = python(code, **TRACED)
    (said,) = result.stderr.splitlines()
    assert (result.stdout, f"hooks do not fit this use of {framework}" in said) == ("99\n", True)


def test_a_framework_that_fails_to_import_fails_as_it_would(python, tmp_path):
    (tmp_path / "user/torch.py").write_text("raise ImportError('no libcuda')")
    result = python("try: import torch\nexcept ImportError as error: print(error)", **TRACED)
    assert (result.stdout, result.stderr) == ("no libcuda\n", "")


def test_a_hook_that_fails_later_stands_back_and_the_jobs_own_error_passes(python):
    code = """
        import rankwatch_hooks
        tries = []
        call = rankwatch_hooks.Hooks("torch").wrap(int, lambda *_: tries.append(1) or 1 / 0, print)
        print(call("1"), call("2"), len(tries))
        try: rankwatch_hooks.Hooks("mxnet").wrap(int, lambda *_: "token", print)("x")
        except ValueError: print("raised")
    """
    result = python(code, **TRACED)
    assert (result.stdout, len(result.stderr.splitlines())) == ("1 2 1\ntoken None\nraised\n", 1)
