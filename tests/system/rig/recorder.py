"""Stand-ins for the programs that cloud-init's modules call. Each records its calls."""

import json

# It is in Python, as subscription-manager is.
_PROGRAM = """\
#!/usr/bin/python3 -IS
import json, os, re, sys
words = [os.path.basename(sys.argv[0]), *sys.argv[1:]]
given = [sys.stdin.read()] if {"-", "--preseed"} & set(words) else []
for flag in {"ack", "--import"} & set(words):
    given.append(open(words[words.index(flag) + 1]).read())
shown = open("/proc/self/cmdline").read()
with open("/calls", "a") as file:
    print(json.dumps({"line": " ".join(words), "input": given, "shown": shown}), file=file)
for pattern, (output, code) in json.load(open("/answers")).items():
    if re.match(pattern, " ".join(words)):
        print(output)
        sys.exit(code)
"""


def install(machine, names, answers=None, folder="/usr/local/bin"):
    """`answers` gives the output and the exit code for the calls that match a pattern."""
    machine.write("/answers", json.dumps(answers or {}))
    machine.write("/calls", "")
    (machine / "/calls").chmod(0o666)
    for name in names:
        machine.write(f"{folder}/{name}", _PROGRAM)
        (machine / f"{folder}/{name}").chmod(0o755)


def calls(machine):
    return [json.loads(line) for line in (machine / "/calls").read_text().splitlines()]


def lines(machine):
    return [call["line"] for call in calls(machine)]
