"""python -m benchmarks [NAME...]: print each figure beside its target."""

import importlib
import pkgutil
import sys
import tempfile
from pathlib import Path

import benchmarks

known = [m.name for m in pkgutil.iter_modules(benchmarks.__path__) if not m.name.startswith("_")]
if unknown := set(sys.argv[1:]) - set(known):
    sys.exit(f"no benchmark {', '.join(unknown)}; choose from {', '.join(known)}")
missed = 0
for name in sys.argv[1:] or known:
    print(f"{name}:", flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        for result in importlib.import_module(f"benchmarks.{name}").run(Path(scratch)):
            print(f"  {result}", flush=True)
            missed += not result.met
sys.exit(1 if missed else 0)
