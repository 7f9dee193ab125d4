"""A training script without a framework. It logs test losses, and saves zip files as PyTorch does.

Its arguments are words: one loss for each ten steps, or `cut` (save half of the next snapshot), `fail` and `hang`
(in the first attempt only), `die` (in every attempt), `keep2` (delete all but the last two), `quiet` (name none).
NAME in the environment replaces the m in ck/m_10.pt.
"""

import io
import os
import sys
import time
import zipfile

RANK, ATTEMPT = int(os.environ["RANK"]), int(os.environ["RANKWATCH_ATTEMPT"])
STEM = f"ck/{os.environ.get('NAME', 'm')}"
words, start, step = sys.argv[1:], 0, 0
if resumed := os.environ.get("RANKWATCH_SNAPSHOT"):
    with zipfile.ZipFile(resumed) as archive:
        start, saved_in = map(int, archive.read("archive/data.pkl").split())
    print(f"going on from {start} of attempt {saved_in}")
os.makedirs("ck", exist_ok=True)
for before, word in zip(["", *words], words, strict=False):
    if word == "die" or (word == "fail" and ATTEMPT == 1):
        sys.exit(3) if RANK == 0 else time.sleep(600)
    if word == "hang" and ATTEMPT == 1:
        time.sleep(600)
    if not word[0].isdigit() or (step := step + 10) <= start:
        continue
    print(f"step {step} loss={word} val_loss={word}")
    if RANK == 0:
        content = io.BytesIO()
        with zipfile.ZipFile(content, "w") as archive:
            archive.writestr("archive/data.pkl", f"{step} {ATTEMPT}")
        with open(f"{STEM}_{step}.pt", "wb") as file:
            file.write(content.getvalue()[: 60 if before == "cut" and ATTEMPT == 1 else None])
        if "quiet" not in words:
            print(f"saved checkpoint to {STEM}_{step}.pt")
        if "keep2" in words and os.path.exists(old := f"{STEM}_{step - 20}.pt"):
            os.unlink(old)
        print(f"step {step + 4} loss={word}")
        time.sleep(0.01)  # File times are as coarse as the kernel's tick.
