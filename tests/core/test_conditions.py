"""The `# ebc-when:` lines."""

import pytest

from ebc_core.runtime import conditions
from ebc_core.runtime.errors import Failure


def reason(node, text):
    return conditions.reason_to_skip(conditions.read(str(node.write("/provider", text))).conditions)


@pytest.mark.parametrize(
    "line, holds",
    [
        ("dmi sys_vendor=Acme*", True),
        ("dmi  sys_vendor=Acme Cloud \r", True),
        ("dmi sys_vendor=Acme", False),
        ("dmi product_name=*", False),
        ("file /media/a b/*", True),
        ("file /media/*/user-[d]ata", True),
        ("file /media/empty/*", False),
        ("file /media/empty", True),
        ("file /inside/user-data", True),
        ("file /outside/*", False),
        ("file /dangling", True),
        ("file /loop/user-data", True),
        ("cmdline ds=nocloud*", True),
        ("cmdline ds=*b?c", True),
        ("cmdline nocloud*", False),
        ("env ACME_URL", True),
        ("env ACME_EMPTY", False),
        ("platform acme", True),
        ("platform aws", False),
    ],
)
def test_each_kind_of_condition(node, monkeypatch, line, holds):
    node.dmi(sys_vendor="Acme Cloud")
    node.write("/media/a b/user-data", "")
    node.write("/proc/cmdline", 'ro ds="nocloud;s=/b c"\n')
    (node / "/media/empty").mkdir()
    links = {"inside": "/media/a b", "outside": "/usr", "dangling": "gone", "loop": "loop"}
    for name, target in links.items():
        (node / name).symlink_to(target)
    monkeypatch.setenv("ACME_URL", "x")
    monkeypatch.setenv("ACME_EMPTY", "")
    monkeypatch.setenv("EARLY_BOOT_CONFIG_PLATFORM", "ACME")
    assert (reason(node, f"#!/bin/sh\n# ebc-when: {line}\n") is None) == holds


def test_one_line_that_holds_is_enough_and_only_the_first_kibibyte_counts(node):
    lines = "# ebc-when: file /a\n# ebc-when: platform acme\n# ebc-when: file /b\n"
    expected = "there is no /a or /b; set EARLY_BOOT_CONFIG_PLATFORM=acme to look anyway"
    assert reason(node, lines) == expected
    assert reason(node, lines + "# ebc-when: file /provider") is None
    assert reason(node, "#" * 1023 + "\n" + lines) is None
    assert reason(node, "#" * 1010 + "\n" + lines) == "there is no /a"


@pytest.mark.parametrize(
    "line", [":", " file /a", ": dim a=b", ": dmi a", ": dmi ../a=b", ": file a", ": env A=1"]
)
def test_a_malformed_line_names_the_file(node, line):
    with pytest.raises(Failure, match=r"/provider, line 3: .*`# ebc-when:"):
        reason(node, f"#!/bin/sh\n# ebc-when: file /provider\n# ebc-when{line}\n")
