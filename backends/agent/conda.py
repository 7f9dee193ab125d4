"""Activating a conda environment, though conda is usually set up for interactive shells alone."""

import os
import shutil
from typing import Dict, List

_TOOLS = ("conda", "micromamba", "mamba")
_INSTALLATIONS = ("miniconda3", "anaconda3", "miniforge3", "mambaforge", "miniconda", "conda", ".local")
_SETTINGS = ("MAMBA_ROOT_PREFIX", "CONDA_ENVS_PATH", "CONDA_ENVS_DIRS", "CONDARC", "MAMBARC")
FAILED = "rankwatch-conda:"

# Each tool prints the commands that activate an environment, so no shell hook is needed.
# They are tried in turn until one knows the environment. With none, one that is given by its path still works.
ACTIVATE = """
rankwatch_activate() {
    said=; tried=:
    on_path=$(unset -f @TOOLS; for name in @TOOLS; do command -v $name; done)
    set -f; IFS='
'
    set -- "$CONDA_EXE" $RANKWATCH_OWN_TOOLS $on_path $RANKWATCH_TOOLS
    set +f; IFS=$rankwatch_ifs
    for tool; do
        case $tried in *":$tool:"*) continue ;; esac
        [ -x "$tool" ] || continue
        tried=$tried$tool:
        case ${tool##*/} in
        *mamba*) set -- shell activate --shell posix ;;
        *) set -- shell.posix activate ;;
        esac
        if commands=$("$tool" "$@" "$RANKWATCH_CONDA" 2>/dev/null); then eval "$commands"; return 0; fi
        [ -n "$said" ] || said="$tool says: $("$tool" "$@" "$RANKWATCH_CONDA" 2>&1 | grep . | head -n 1 | cut -c -250)"
    done
    case $RANKWATCH_CONDA in */*) if [ -d "$RANKWATCH_CONDA/conda-meta" ]; then
        CONDA_PREFIX=$(cd "$RANKWATCH_CONDA" && pwd)
        export CONDA_PREFIX PATH="$CONDA_PREFIX/bin:$PATH"
        for script in "$CONDA_PREFIX"/etc/conda/activate.d/*.sh; do [ ! -f "$script" ] || . "$script"; done
        return 0
    fi ;; esac
    printf '\\n@FAILED%s\\n' "$said"
    return 1
}
set +eu
rankwatch_activate || exit
unset RANKWATCH_CONDA RANKWATCH_OWN_TOOLS RANKWATCH_TOOLS
""".replace("@TOOLS", " ".join(_TOOLS)).replace("@FAILED", FAILED)


def variables(name: str, seconds: float) -> Dict[str, str]:
    """What ACTIVATE needs, from what the user's interactive shell has."""
    from .shells import login_variables

    wanted = ("PATH", "CONDA_EXE", "MAMBA_EXE", *_SETTINGS)
    login = login_variables(wanted, seconds / 2)
    if "CONDA_EXE" not in login and "MAMBA_EXE" not in login:
        # `conda init` writes to ~/.bashrc, which a login reads only if the shell is bash and a profile says so.
        login.update(login_variables(wanted, seconds / 2, ["bash", "-i"]))
    own = [login.get("CONDA_EXE"), login.get("MAMBA_EXE")]
    others = [*(shutil.which(tool, path=login.get("PATH", "")) for tool in _TOOLS), *_usual_places()]
    settings = {setting: login[setting] for setting in _SETTINGS if setting in login}
    tools = {"RANKWATCH_OWN_TOOLS": "\n".join(filter(None, own)), "RANKWATCH_TOOLS": "\n".join(filter(None, others))}
    return dict(settings, RANKWATCH_CONDA=os.path.expanduser(name), **tools)


def _usual_places() -> List[str]:
    parents = (os.path.expanduser("~"), "/opt")
    return [os.path.join(parent, name, "bin", tool) for parent in parents for name in _INSTALLATIONS for tool in _TOOLS]


def explain(name: str, said: str) -> str:
    """`said` is what follows FAILED in the output."""
    if said.strip():
        return "--conda {}: {} Give the name or the path of an environment on this host.".format(
            name, said.strip().rstrip(".") + "."
        )
    return (
        "--conda {}: there is no conda, mamba or micromamba, even in an interactive shell. "
        "Give the environment's path, or load conda with --setup.".format(name)
    )
