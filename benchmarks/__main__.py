"""Every benchmark, or those named, each in a process of its own: python benchmarks [runs doors ...]"""

import subprocess
import sys
from pathlib import Path

PARTS = ("runs", "untuned", "doors", "chaos", "curvature", "equilibria", "explorer")

if unknown := set(sys.argv[1:]) - set(PARTS):
    raise SystemExit(f"There is no benchmark {unknown.pop()!r}; choose from {', '.join(PARTS)}.")
for part in sys.argv[1:] or PARTS:
    print(f"\n## {part}\n", flush=True)
    subprocess.run([sys.executable, Path(__file__).with_name(f"{part}.py")], check=True)
