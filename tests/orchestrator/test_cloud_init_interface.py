"""cloud-init's command and files, as a view of our state."""

import gzip
import json
import os
import shutil
import signal

import pytest
import yaml

from ebc_core import state
from ebc_core.runtime import cloud_init
from ebc_core.state import cloud_init_view as view
from ebc_core.state import command_records, instance
from ebc_core.state.phases import COMMANDS
from support.node import REPOSITORY
from support.seeds import enable_cloud_init

SWITCH = "/etc/early-boot-config/user-data.d/10-cloud.toml"
SEED = "/var/lib/cloud/seed/nocloud"
FINISHED, ID = "/var/lib/cloud/instance/boot-finished", "/var/lib/cloud/data/instance-id"
META_DATA = "instance-id: i-7\nlocal-hostname: web.example.com\nregion: north\ntoken: CANARY\n"
FINE = "#cloud-config\nwrite_files: [{path: /etc/hello, content: CANARY}]\n"


def boot(node, user_data=FINE, command="boot", code=0):
    node.write(SWITCH, "settings.provision.cloud-init-interface = true\n")
    node.write(f"{SEED}/meta-data", META_DATA)
    node.write(f"{SEED}/user-data", user_data)
    node.ebc("--variant", "nocloud", *command.split(), code=code)


def ask(node, *words, code=0):
    return node.run("ebc-cloud-init", *words, code=code).stdout


def read(node, path):
    return json.loads((node / path).read_text())


@pytest.mark.parametrize(
    ("user_data", "boot_code", "extended", "code"),
    [
        (FINE, 0, "done", 0),
        (f"{FINE}CANARY: 1\n", 0, "degraded done", 2),
        ("#cloud-config\nCANARY: [\n", 1, "error - done", 1),
    ],
)
def test_each_outcome_has_its_words_its_exit_code_and_its_files(
    node, user_data, boot_code, extended, code
):
    boot(node, user_data, code=boot_code)
    report = json.loads(ask(node, "status", "--wait", "--format", "json", code=code))
    assert report["extended_status"] == extended
    assert bool(report["errors"]) == bool(read(node, view.RESULT)["v1"]["errors"]) == (code == 1)
    assert (node / FINISHED).read_text().endswith(" - v. 25.1\n")
    for path in (node / state.CLOUD_INIT_RUN).iterdir():
        assert "CANARY" not in path.read_text() or path.stat().st_mode & 0o077 == 0, path


@pytest.mark.slow
def test_a_wait_lasts_from_before_the_gather_to_the_last_phase(node):
    assert ask(node, "status") == "status: not started\n"
    assert ask(node, "cloud-id", code=3) == "not started\n"
    boot(node, command="")
    assert ask(node, "status") == "status: running\n"
    assert read(node, view.STATUS)["v1"]["stage"] == "init"
    assert not (node / FINISHED).exists() and not (node / view.RESULT).exists()
    with node.start("ebc-cloud-init", "status", "--wait") as waiter:
        assert waiter.stdout.read(1) == "."
        node.run("ebc-apply")
        assert waiter.communicate(timeout=30)[0].lstrip(".") == "status: done\n"
    assert (node / FINISHED).exists()


def test_a_later_boot_writes_the_files_again_and_reset_removes_them(node):
    boot(node)
    before = read(node, view.PUBLIC_DATA)
    for path in (node / state.CLOUD_INIT_RUN).iterdir():
        path.unlink()
    (node / FINISHED).write_text("of the boot before")
    node.ebc("--variant", "nocloud", "boot")
    assert read(node, view.PUBLIC_DATA) == before
    assert "v. 25.1" in (node / FINISHED).read_text()
    assert (node / ID).read_text() == "i-7\n"
    assert (node / view.OUTPUT_LOG).samefile(node / state.COMMANDS_LOG)

    for name in (state.INSTANCE, state.DELIVERY, state.GATHERED):
        state.remove(name)
    assert instance.known() is None, "our copy is not taken for cloud-init's record"
    node.ebc("reset")
    assert not any(os.path.lexists(node / x) for x in (ID, os.path.dirname(FINISHED), view.RESULT))


def test_a_real_cloud_inits_folder_is_kept(node):
    theirs = node.write("/var/lib/cloud/instances/i-6/boot-finished", "theirs")
    (node / "/var/lib/cloud/instance").symlink_to("instances/i-6")
    node.write(ID, "i-6\n")
    node.write(view.OUTPUT_LOG, "their output")
    node.ebc("reset")
    assert (node / FINISHED).read_text() == "theirs" and (node / ID).read_text() == "i-6\n"
    boot(node)
    assert (node / ID).read_text() == "i-7\n" and "25.1" in (node / FINISHED).read_text()
    assert theirs.read_text() == "theirs"
    assert (node / "/var/lib/cloud/data/previous-instance-id").read_text() == "i-6\n"
    assert (node / "/var/log/cloud-init-output.old.log").read_text() == "their output"


def test_the_stored_sample_opens(node):
    shutil.copytree(REPOSITORY / "tests/stored/0.3.0/cloud-init", node.root, dirs_exist_ok=True)
    assert ask(node, "query", "ds.meta_data.instance_id") == "i-1\n"


def test_a_boot_that_is_turned_off_is_not_waited_for(node):
    node.write("/proc/cmdline", "quiet early-boot-config=off\n")
    assert ask(node, "status", "--wait") == "status: disabled\n"
    assert ask(node, "cloud-id", code=2) == "disabled\n"


def test_without_the_setting_there_are_no_files(node):
    node.write(f"{SEED}/user-data", FINE)
    node.ebc("--variant", "nocloud", "boot")
    assert os.listdir(node / "/var/lib/cloud") == ["seed"]
    assert not (node / state.CLOUD_INIT_RUN).exists()


def test_query(node):
    boot(node, gzip.compress(FINE.encode()))
    answers = {
        ("v1.region",): "north",
        ("local-hostname",): "web",
        ("ds.meta_data.local_hostname",): "web.example.com",
        ("ds.meta_data.token",): "CANARY",
        ("-i", node / view.PUBLIC_DATA, "ds.meta_data.token"): "redacted for non-root user",
        ("-f", "{{ v1.cloud_id }}/{{ instance_id }}"): "nocloud/i-7",
        ("--list-keys", "ds"): "meta_data",
        ("userdata",): FINE,
    }
    assert {words: ask(node, "query", *words)[:-1] for words in answers} == answers
    assert ask(node, "query", "v1.nothing", code=1) == ""
    assert ask(node, "cloud-id", "--long") == "nocloud\tnorth\n"


def test_clean_makes_the_next_boot_a_first_one_and_keeps_the_seed(node):
    boot(node)
    node.write("/var/lib/cloud/instances/i-7/sem/bootper.a.instance", "")
    ask(node, "clean", "--logs", "--machine-id", "--configs", "network", "ssh_config")
    assert os.listdir(node / "/var/lib/cloud") == ["seed"]
    assert (node / "/etc/machine-id").read_text() == "uninitialized\n"
    assert not state.exists(state.GATHERED) and not state.exists(state.COMMANDS_LOG)
    assert yaml.safe_load(ask(node, "status", "--format", "yaml"))["status"] == "not started"


@pytest.mark.parametrize(
    ("text", "flags", "code", "said"),
    [
        (FINE, (), 0, "Valid schema"),
        ("#cloud-config\nruncmd: 7\n", (), 1, "Invalid user-data"),
        ("#cloud-config\nrun_cmd: [a]\n", ("--annotate",), 1, "run_cmd: [a]\t\t# E1"),
        ("version: 2\nethernets: {a: {dhcp4: true}}\n", ("-t", "network-config"), 0, "Valid"),
        ("version: 2\nethernets: {a: {addresses: [x]}}\n", ("-t", "network-config"), 1, "Invalid"),
    ],
)
def test_schema(node, text, flags, code, said):
    assert said in ask(node, "schema", "-c", node.write("/given", text), *flags, code=code)


def test_any_other_subcommand_names_ours(node):
    assert "early-boot-config rerun" in node.run("ebc-cloud-init", "init", code=2).stderr
    assert ask(node, "--version").split()[1].startswith("25.1+")


def test_our_units_are_not_taken_for_cloud_init(node):
    enable_cloud_init(node)
    assert cloud_init.is_enabled()
    ours = REPOSITORY / "packaging/cloud/cloud-init-local.service"
    node.write(f"/usr/lib/systemd/system/{ours.name}", ours.read_text())
    node.write("/usr/lib/systemd/system-generators/cloud-init-generator", "#!/bin/sh\n")
    assert not cloud_init.is_enabled()


@pytest.mark.slow
def test_only_a_commands_background_job_may_wait(node):
    boot(node)
    inside = {command_records.INSIDE_VARIABLE: COMMANDS.name}
    with command_records.one_at_a_time(COMMANDS):
        refusal = node.run("ebc-cloud-init", "status", "--wait", env=inside, code=1)
        assert "cannot wait" in refusal.stderr
        as_a_job = {"preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_IGN)}
        waiter = node.start("ebc-cloud-init", "status", "--wait", env=inside, **as_a_job)
        assert waiter.stdout.read(1) == "."
    with waiter:
        assert waiter.stdout.read().endswith("status: done\n")
