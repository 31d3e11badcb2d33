"""`bootcmd`, `runcmd`, and the other keys that become commands or follow them."""

import re
import shlex

from ebc_core.settings.tree import lookup
from ebc_core.userdata.formats.cloud_config import order
from ebc_core.userdata.formats.cloud_config.translation import Translation
from ebc_core.userdata.formats.cloud_config.value import Fields, Value

_RUNCMD = f"{order.SCRIPT}runcmd"
_OUTPUT_LOG = "/var/log/cloud-init-output.log"
_TO_THE_LOG = rf"(\| *tee -a|>>?) *{_OUTPUT_LOG}|&1|"
_SHEBANG = "#!/bin/sh\n"
# A shell line that leaves no quote open. A quote inside the other kind, as in "it's", is text.
_QUOTES_CLOSED = r"""(?:[^'"\\]++|\\.?|'[^']*+'|"(?:[^"\\]++|\\.)*+")*+"""
_IN_FINAL_MESSAGE = {
    "uptime": "$(cut -d' ' -f1 /proc/uptime)",
    "timestamp": "$(date -R)",
    "version": "$(early-boot-config --version)",
    "datasource": "early-boot-config",
}
_POSTED = ("pub_key_rsa", "pub_key_ecdsa", "pub_key_ed25519", "instance_id", "hostname", "fqdn")
# In Python, because every node has that, and not every node has curl.
_PHONE_HOME = """\
#!/usr/bin/python3
import os, re, socket, sys, time, urllib.parse, urllib.request
url, names, tries = %s, %s, %d
facts = {"instance_id": os.environ.get("INSTANCE_ID", "")}
facts |= {"hostname": socket.gethostname().partition(".")[0], "fqdn": socket.getfqdn()}
for name in names:
    if os.path.exists(path := f"/etc/ssh/ssh_host_{name.removeprefix('pub_key_')}_key.pub"):
        facts[name] = open(path).read()
body = urllib.parse.urlencode({name: facts.get(name, "N/A") for name in names}).encode()
url = re.sub(r"[$](INSTANCE_ID|[{]INSTANCE_ID[}])", urllib.parse.quote(facts["instance_id"]), url)
for attempt in range(tries):
    time.sleep(3 if attempt else 0)
    try:
        urllib.request.urlopen(url, body, timeout=10)
        sys.exit()
    except Exception as error:
        print("phone_home failed:", getattr(error, "reason", type(error).__name__), flush=True)
sys.exit(1)
"""


def bootcmd(config: Fields, out: Translation) -> None:
    if script := _script(config["bootcmd"]):
        command = order.command(script, when="early", every_boot=True)
        out.put(config["bootcmd"], "commands", order.BOOTCMD, to=command)


def runcmd(config: Fields, out: Translation) -> None:
    if script := _script(config["runcmd"]):
        out.put(config["runcmd"], "commands", _RUNCMD, to=order.command(script))


def _script(value: Value) -> str:
    """All the items as one script. It has no `set -e`, so `cd` carries over and failures pass."""
    lines = [shlex.join(_words(item)) if item.is_list else _line(item) for item in value.items()]
    if any("\0" in line for line in lines):
        raise value.error("holds a NUL character, which a shell cannot read")
    return _SHEBANG + "".join(f"{line}\n" for line in lines) if lines else ""


def _line(item: Value) -> str:
    text = item.text()
    if item.spelling:
        item.advise("is a number or a boolean to YAML, and is run as written; put quotes around it")
    if re.fullmatch(r"(sudo )?cloud-init status .*(--wait|-w)\b[^&]*", text):
        item.warn("waits for the end of the boot, which waits for this command; remove the line")
    if comment := item.comment():
        if re.search("['\"]", comment) and not re.fullmatch(_QUOTES_CLOSED, text):
            raise item.error(
                "is cut short inside quotes: ` #` starts a comment; write it under `|`"
            )
        if re.match(r"#[^\s#]", comment):
            item.warn("ends at ` #`, which starts a comment; to keep the rest, write it under `|`")
    return text


def _words(item: Value) -> list[str]:
    words = item.all_items()
    for word in words:
        if not word.is_given:
            raise word.error("is null to YAML; put quotes around it")
        if word.spelling and word.spelling != str(word.raw):
            word.advise("is passed as written, though cloud-init changes it; put quotes around it")
    return [word.text() for word in words]


def output(config: Fields, out: Translation) -> None:
    value = config["output"]
    stages = value.fields("all", "init", "config", "final")
    for name, stage in ((order.BOOTCMD, "init"), (_RUNCMD, "final")):
        redirection = _redirection(stages[stage] if stages[stage].is_given else stages["all"])
        if command := lookup(out.provision, "commands", name):
            command["script"] = _SHEBANG + redirection + command["script"].removeprefix(_SHEBANG)
    if value.is_given:
        value.note("covers bootcmd and runcmd; all other output goes to the journal")


def _redirection(value: Value) -> str:
    """Shell lines that send what follows where one stage of `output` says."""
    if value.is_mapping:
        fields = value.fields("output", "error")
        targets = [fields["output"].text(), fields["error"].text()]
    else:
        targets = (
            [each.text() for each in value.all_items()] if value.is_list else [value.text()] * 2
        )
    lines = []
    for number, target in enumerate(map(str.strip, targets[:2]), 1):
        if number == 2 and target and target in ("&1", targets[0].strip()):
            lines.append("exec 2>&1")
        elif target.startswith("|"):
            reader = f'(umask 027; exec sh -c {shlex.quote(target[1:].strip())}) <"$pipe/p" &'
            lines += ['pipe=$(mktemp -d); mkfifo "$pipe/p"', reader]
            lines.append(f'exec {number}>"$pipe/p"; rm -r "$pipe"; unset pipe')
        elif target:
            file = shlex.quote(target.lstrip("> "))
            lines.append(f"(umask 027; : >>{file}) && exec {number}>>{file}")
    if lines and all(re.fullmatch(_TO_THE_LOG, target.strip()) for target in targets[:2]):
        # With -cloud that file is a link to our own log, which gets all the output anyway.
        lines = [f"if [ ! -L {_OUTPUT_LOG} ]; then", *lines, "fi"]
    return "".join(f"{line}\n" for line in lines)


def final_modules(config: Fields, out: Translation) -> None:
    """Have the scripts run at every boot, if the list has `[scripts-user, always]`."""
    has_others = False
    for item in config["cloud_final_modules"].items():
        words = [] if item.is_mapping else [word.replace("_", "-") for word in item.texts()]
        if words != ["scripts-user", "always"]:
            has_others = True
            continue
        for name, command in (out.context.scripts | out.provision.get("commands", {})).items():
            if name.startswith(order.SCRIPT):
                command["every-boot"] = True
    if has_others:
        config["cloud_final_modules"].warn("is ignored, except for [scripts-user, always]")


def phone_home(config: Fields, out: Translation) -> None:
    if not config["phone_home"].entries():
        return
    fields = config["phone_home"].fields("url", "post", "tries")
    if not re.match(r"(?i)https?://\S+$", url := fields.required("url").text().strip()):
        raise fields["url"].error("must be an http or https URL")
    names = fields["post"].names()
    if not fields["post"].is_given or names == ["all"]:
        names = list(_POSTED)
    elif not set(names) <= set(_POSTED):
        fields["post"].warn(f"has a name that is posted as N/A; known are {', '.join(_POSTED)}")
    script = _PHONE_HOME % (ascii(url), ascii(names), max(1, fields["tries"].integer(10)))
    out.put(config["phone_home"], "commands", order.PHONE_HOME, to=order.command(script))


def final_message(config: Fields, out: Translation) -> None:
    value = config["final_message"]
    names = "|".join(_IN_FINAL_MESSAGE)
    pieces = re.split(rf"(?i)\$(\{{(?:{names})\}}|(?:{names})\b)", value.text().strip())
    word = "".join(
        f'"{_IN_FINAL_MESSAGE[piece.strip("{}").lower()]}"' if n % 2 else shlex.quote(piece)
        for n, piece in enumerate(pieces)
        if piece
    )
    if word:
        command = order.command(f"{_SHEBANG}printf '%s\\n' {word}\n", every_boot=True)
        out.put(value, "commands", order.FINAL_MESSAGE, to=command)


def power_state(config: Fields, out: Translation) -> None:
    if not config["power_state"].entries():
        return
    fields = config["power_state"].fields(
        "mode", "delay", "message", "timeout", "condition", top_level=config.known
    )
    power = out.table(config["power_state"], "power")
    power["mode"] = fields.required("mode").choice("reboot", "poweroff", "halt")
    delay, condition = fields["delay"], fields["condition"]
    if delay.text() != "now":
        out.put(delay, "power", "delay", to=delay.integer())
    out.put(fields["message"], "power", "message", to=fields["message"].text())
    if fields["timeout"].is_given:
        fields["timeout"].note("is not needed: nothing else runs after the last command")
    if isinstance(condition.raw, bool):
        power["condition"] = condition.raw
    else:
        test = _words(condition) if condition.is_list else condition.text()
        out.put(condition, "power", "condition", to=test)


AFTER = ("files", "packages")
KEYS = {
    bootcmd: "bootcmd",
    runcmd: "runcmd",
    output: "output",
    final_modules: "cloud_final_modules",
    phone_home: "phone_home",
    final_message: "final_message",
    power_state: "power_state",
}
