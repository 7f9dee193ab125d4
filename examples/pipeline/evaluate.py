"""Print the exported model's accuracy."""

import json
import sys
from pathlib import Path

model, rows = (json.loads(Path(path).read_text()) for path in sys.argv[1:])
right = sum((sum(w * point[at] for at, w in enumerate(model["weights"])) > 0) == label for point, label in rows)
print(f"step {model['step']} test_accuracy={right / len(rows):.4f}")
