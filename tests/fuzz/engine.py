"""One target under atheris. The first input for each bug is kept, and the search goes on."""

import importlib
import pkgutil
import sys
import traceback
from pathlib import Path

import atheris

module, name, folder, *flags = sys.argv[1:]
with atheris.instrument_imports(
    include=["ebc_core", "ebc_providers", "ebc_cluster", "tomllib", "email"]
):
    import ebc_core
    from ebc_core.runtime.errors import Failure

    # The product imports late, which would be too late to be instrumented.
    for each in pkgutil.walk_packages(ebc_core.__path__, "ebc_core."):
        importlib.import_module(each.name)
    targets = importlib.import_module(f"fuzz.{module}")


def attempt(data):
    try:
        getattr(targets, name)(data)
    except Failure:
        pass
    except Exception as error:  # noqa: BLE001 - these are what we are looking for
        frames = traceback.extract_tb(error.__traceback__)
        ours = ([frame for frame in frames if "/ebc_" in frame.filename] or frames)[-1]
        bug = Path(folder, f"bug-{type(error).__name__}-{Path(ours.filename).stem}-{ours.lineno}")
        if not bug.exists():
            bug.write_bytes(data)
            bug.with_suffix(".txt").write_text(traceback.format_exc(), errors="backslashreplace")


for number, seed in enumerate(targets.SEEDS.get(name, [bytes(range(256))])):
    Path(folder, "corpus", f"seed-{number}").write_bytes(seed)
limits = ["-max_len=4096", "-len_control=0", "-timeout=10", f"-artifact_prefix={folder}/bug-"]
atheris.Setup([name, f"{folder}/corpus", *limits, *flags], attempt)
atheris.Fuzz()
