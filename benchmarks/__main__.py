"""`python -m benchmarks [TOPIC...]` runs the `speed_TOPIC` modules, each in its own process."""

import subprocess
import sys
from pathlib import Path

from benchmarks.harness import HEADER

every_topic = sorted(file.stem.removeprefix("speed_") for file in Path(__file__).parent.glob("speed_*.py"))
failures = 0
for topic in sys.argv[1:] or every_topic:
    print(f"\n### {topic}\n\n{HEADER}", flush=True)
    failures += subprocess.run([sys.executable, "-m", f"benchmarks.speed_{topic}"]).returncode != 0
sys.exit(failures)
