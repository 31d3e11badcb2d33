import io
import time

import pycdlib
import pytest

from support.node import HI, OK
from support.publishing import PROGRAM, refusal
from support.seeds import MEDIA, facts


def image(node, *flags, **options):
    node.run(PROGRAM, "iso", "-o", node / "out.iso", *flags, stdin=OK.decode(), **options)
    return (node / "out.iso").read_bytes()


@pytest.mark.slow
def test_every_image_is_the_same_at_another_time_and_place(node):
    kinds = ([], ["--ovf"], ["--nocloud"])
    first = [image(node, *flags, env={"TZ": "UTC"}) for flags in kinds]
    time.sleep(1)  # Dates on a disc count whole seconds.
    assert first == [image(node, *flags, env={"TZ": "XYZ-5:45"}) for flags in kinds]


def test_the_nocloud_provider_reads_the_seed(node):
    disc = pycdlib.PyCdlib()
    disc.open_fp(io.BytesIO(image(node, "--nocloud")))
    label = disc.pvd.volume_identifier.decode().strip()
    for name in ("user-data", "meta-data"):
        with disc.open_file_from_iso(joliet_path=f"/{name}") as file:
            node.write(f"{MEDIA}/{label}/{name}", file.read())
    assert node.provide("nocloud") == HI
    assert facts(node, "nocloud")["instance-id"].startswith("iid-")
    assert "not both" in refusal(node, "iso", "--ovf", "--nocloud", "-o", "-", code=2)
