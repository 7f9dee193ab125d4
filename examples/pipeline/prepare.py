"""Write train.json and test.json: noisy points on either side of a plane."""

import json
import random
import sys
from pathlib import Path

random.seed(0)
for name, count in (("train", 200), ("test", 500)):
    points = [[random.gauss(0, 1) for _ in range(20)] for _ in range(count)]
    rows = [(point, int(sum(point[:3]) + random.gauss(0, 0.7) > 0)) for point in points]
    Path(sys.argv[1], f"{name}.json").write_text(json.dumps(rows))
    print(f"{name}.json has {count} points")
