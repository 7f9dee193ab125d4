"""A stand-in for nvidia-smi."""

from pathlib import Path

_PROGRAM = """#!/bin/sh
here=${0%/*}
echo "$*" >> "$here/nvidia-smi.calls"
[ -p "$here/nvidia-smi.hang" ] && read -r _ < "$here/nvidia-smi.hang"
case $1 in
--query-gpu=uuid,clocks*) exec /bin/cat "$here/nvidia-smi.clocks" ;;
--query-gpu=*) exec /bin/cat "$here/nvidia-smi.gpus" ;;
--query-compute-apps=*) exec /bin/cat "$here/nvidia-smi.processes" ;;
esac
exit 2
"""
TWO_GPUS = "0, GPU-aa, 97, 30720, 40960, 71, NVIDIA A100-SXM4-40GB\n1, GPU-bb, 0, 3, 40960, 33, NVIDIA A100-SXM4-40GB\n"


def install_nvidia_smi(folder, gpus=TWO_GPUS, processes="", clocks=""):
    """It prints these answers, notes each call in nvidia-smi.calls, and hangs on a FIFO called nvidia-smi.hang."""
    folder = Path(folder)
    (folder / "nvidia-smi.gpus").write_text(gpus)
    (folder / "nvidia-smi.processes").write_text(processes)
    (folder / "nvidia-smi.clocks").write_text(clocks)
    (folder / "nvidia-smi").write_text(_PROGRAM)
    (folder / "nvidia-smi").chmod(0o755)
