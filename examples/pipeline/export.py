"""Turn a snapshot into a model that needs no Python."""

import json
import pickle
import sys
from pathlib import Path

snapshot, model = map(Path, sys.argv[1:])
model.write_text(json.dumps(pickle.loads(snapshot.read_bytes())))
print(f"exported {snapshot.name} as {model}")
