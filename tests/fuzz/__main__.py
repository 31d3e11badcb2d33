"""python -m fuzz [--seconds N] [TARGET...]: one target after another, each in its own process."""

import argparse
import os
import subprocess
import sys
import tempfile

from support.node import REPOSITORY, guarded_environment

TARGETS = {
    "userdata": ("decoder", "ignition", "data_url", "ovf", "context_sh"),
    "cloud_config": ("yaml_text", "cloud_config", "cloud_init_parts"),
    "network": ("network_text", "network_values"),
    "cluster": ("record", "envelope", "k3s_record", "pem_files"),
}
MODULES = {target: module for module, targets in TARGETS.items() for target in targets}

parser = argparse.ArgumentParser(prog="make fuzz")
parser.add_argument("--seconds", type=int, default=120, help="for each target")
parser.add_argument("targets", nargs="*", help=", ".join(MODULES))
options = parser.parse_args()
if unknown := set(options.targets) - set(MODULES):
    parser.error(f"there is no target {', '.join(unknown)}")

failed = False
for target in options.targets or MODULES:
    folder = REPOSITORY / "build/fuzz" / target
    (folder / "corpus").mkdir(parents=True, exist_ok=True)
    for old in folder.glob("bug-*"):
        old.unlink()
    # In memory, since the cluster's targets sync each file that they write.
    with tempfile.TemporaryDirectory(dir="/dev/shm") as root, open(folder / "log", "w") as log:
        command = [sys.executable, "-m", "fuzz.engine", MODULES[target], target, str(folder)]
        command.append(f"-max_total_time={options.seconds}")
        environment = guarded_environment(root) | {"EARLY_BOOT_CONFIG_LOG_LEVEL": "error"}
        code = subprocess.run(command, env=environment, stdout=log, stderr=log).returncode
    last = (folder / "log").read_text(errors="replace").splitlines()[-1]
    print(f"{target}: {last}", flush=True)
    for path in [*folder.glob("bug-*.txt"), *([folder / "log"] if code else [])]:
        print(f"  see {os.path.relpath(path)}")
        failed = True
sys.exit(failed)
