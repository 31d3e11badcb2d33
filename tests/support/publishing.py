"""Running ebc-publish, and reading what it made."""

import json

from support import gce

PROGRAM = "ebc-publish"


def refusal(node, *arguments, code=1, **options):
    """The one line of an expected failure, which must hold no secret at any log level."""
    done = node.run(PROGRAM, "--log-level=trace", *arguments, code=code, **options)
    assert done.stdout == ""
    assert "CANARY" not in done.stderr
    *before, last = done.stderr.splitlines()
    assert last.startswith("error: "), done.stderr
    assert all(line.startswith(("warn: ", "info: ", "debug: ")) for line in before), done.stderr
    return last


def reference(stub):
    (children,) = json.loads(stub)["ignition"]["config"].values()
    (child,) = children
    return child


def instance(serve, stub):
    """The environment of a GCE instance whose user data is the stub."""
    return {gce.HOST: serve(gce.metadata(stub)).host}


def aws(folder, key="publisher", secret="SECRET-CANARY"):
    """These credentials, and none of the user's own."""
    return {
        "AWS_ACCESS_KEY_ID": key,
        "AWS_SECRET_ACCESS_KEY": secret,
        "AWS_CONFIG_FILE": f"{folder}/absent",
        "AWS_SHARED_CREDENTIALS_FILE": f"{folder}/absent",
        "BOTO_CONFIG": f"{folder}/absent",
        "AWS_MAX_ATTEMPTS": "1",
    }
