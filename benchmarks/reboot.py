"""An ordinary reboot with -cloud, beside cloud-init's second boot, in the rig of `first_boot`."""

import shlex

from benchmarks import _units, first_boot
from benchmarks._measure import ratios

FLOOR = "python3 -Ic 'import json, re, socket, yaml' & python3 -Ic 'import json, socket'; wait $!"
# What a reboot takes away, and a mark that any second run of the command would remove.
REBOOT = "rm -r /run/*; echo -n 'not again, ' >>/srv/bench/command"
CHECK = "grep -q 'not again' /srv/bench/command"


def run(scratch):
    ours, theirs = first_boot.images(scratch, "cloud")
    ours.write(
        "/etc/early-boot-config/user-data.d/90-benchmark.toml",
        "settings.provision = { grow-root = false, network.fallback = false }\n",
    )
    boots = [
        (ours, _units.side_by_side()),
        (theirs, f"python3 -c {shlex.quote(first_boot.FOUR_STAGES)}"),
    ]
    jobs = [(image, boot, CHECK, "", f"{{ {boot}; }} >&2; {REBOOT}") for image, boot in boots]
    jobs.append((ours, FLOOR, "", ""))
    rounds = [[first_boot.timed(*job) for job in jobs] for _ in range(first_boot.ROUNDS)]
    yield from ratios("an ordinary reboot / cloud-init's second boot", rounds, 0.25)
