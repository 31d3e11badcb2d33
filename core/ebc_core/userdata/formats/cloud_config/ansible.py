"""The key `ansible`."""

import shlex
from collections.abc import Iterator

from ebc_core.userdata.formats.cloud_config.modules import Module, fields_of, option, piped, words
from ebc_core.userdata.formats.cloud_config.translation import Translation
from ebc_core.userdata.formats.cloud_config.value import Fields, Value

_FIELDS = ("install_method", "package_name", "run_user", "ansible_config")
_TASKS = ("galaxy", "pull", "setup_controller")


def ansible(config: Fields, out: Translation) -> None:
    if not (fields := fields_of(config, "ansible", *_FIELDS, *_TASKS)):
        return
    module, user = Module("ansible", config["ansible"], out), fields["run_user"].text()
    package, lines = fields["package_name"].text() or "ansible", []
    if fields["install_method"].choice("distro", "pip") == "distro":
        module.install([package], unless="ansible")
    else:
        module.install(["python3-pip"], unless="pip3")
        own = " --user" if user else ""
        lines += [
            'PATH="$PATH:$HOME/.local/bin"' if user else "",
            f"python3 -m pip list{own} | grep ansible >/dev/null ||",
            f"    PIP_BREAK_SYSTEM_PACKAGES=1 python3 -m pip install{own} {words(package)}",
        ]
    if path := fields["ansible_config"].text():
        lines.append(f"export ANSIBLE_CONFIG={words(path)}")
    for action in fields["galaxy"].fields("actions")["actions"].items():
        lines.append(shlex.join(word.text() for word in action.items()))
    lines += [*map(_pull, fields["pull"].one_or_more()), *_controller(fields["setup_controller"])]
    if user and lines:  # The lines go in on stdin, so that `su` does not show them.
        text = "\n".join(filter(None, ["set -e", *lines]))
        shell = f"""su - {words(user)} -s /bin/sh -c 'eval "$(cat)"'"""
        lines = [f"{piped(text)} | {shell}"]
    if lines:
        module.script(*lines)


def _pull(value: Value) -> str:
    fields = value.fields(*(key.replace("-", "_") for key in value.entries()))
    fields.required("url")
    if not (playbooks := words(*fields.first("playbook_names", "playbook_name").texts())):
        fields.required("playbook_name")
    command = words("ansible-pull", *_options(fields))
    if len(fields["playbook_names"].texts()) < 2:
        return f"{command} {playbooks}"
    # Before ansible-core, which names itself in brackets, it took one playbook at a time.
    return (
        f"case $(ansible-pull --version) in *'[core '*) {command} {playbooks} ;;\n"
        f'*) for playbook in {playbooks}; do {command} "$playbook"; done ;; esac'
    )


def _controller(value: Value) -> Iterator[str]:
    fields = value.fields("repositories", "run_ansible")
    for item in fields["repositories"].items():
        given = item.fields("source", "path")
        source, path = (words(given.required(name).text()) for name in ("source", "path"))
        yield f"[ -e {path}/.git ] || git clone {source} {path}"
    for item in fields["run_ansible"].items():
        run = item.fields(*(key.replace("-", "_") for key in item.entries()))
        command = words("ansible-playbook", run.required("playbook_name").text(), *_options(run))
        yield f"(cd {words(run.required('playbook_dir').text())}; {command})"


def _options(fields: Fields) -> Iterator[str]:
    """Yield each field as an option of the same name."""
    for key, value in sorted(fields.items()):
        if not key.startswith("playbook_") and value.raw is not False:
            name = key.replace("_", "-")
            yield f"--{name}" if value.raw is True else option(name, value)


KEYS = {ansible: "ansible"}
