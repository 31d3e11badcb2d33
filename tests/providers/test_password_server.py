"""The passwords of CloudStack, Exoscale and OpenNebula, as far as /etc/shadow."""

import base64
import subprocess

import pytest

from ebc_providers.sources import cloudstack, exoscale, opennebula
from support.instances import Machine
from support.platforms import KEY, PLATFORMS, URL
from support.seeds import MEDIA, write_files


def opens(hashed, password):
    salt = hashed.split("$")[2] if hashed.startswith("$") else "none"
    command = ["openssl", "passwd", "-6", "-salt", salt, "-stdin"]
    return subprocess.check_output(command, input=password, text=True).strip() == hashed


class Router:
    """The metadata and the password server. As CloudStack's, it forgets a password when told."""

    def __init__(self, variant, password):
        self.password, self.id = password, "0042"
        self._metadata = PLATFORMS[variant].service(None)

    def __call__(self, request):
        if request.path.endswith("/instance-id"):
            return 200, self.id
        if not (asked := request.headers.get("DomU_Request")):
            return self._metadata(request)
        if asked == "saved_password":
            self.password = None
        return (
            self.password
            if type(self.password) is tuple
            else (200, self.password or "saved_password")
        )


@pytest.mark.parametrize(
    ("variant", "source"), [("cloudstack", cloudstack), ("exoscale", exoscale)]
)
def test_asking_uses_nothing_up(serve, monkeypatch, variant, source):
    monkeypatch.setenv(URL, serve(router := Router(variant, "first\r\n")).url)
    found = source.facts()
    source.check_in()  # Nothing has been applied.
    assert source.facts() == found and router.password and "first" not in str(found)
    assert opens(found.settings["platform"]["password-hash"], "first")


@pytest.mark.parametrize("reply", [None, (200, "bad_request"), (200, ""), (403, "")])
def test_a_server_without_a_password_does_not_cost_the_keys(serve, monkeypatch, reply):
    monkeypatch.setenv(URL, serve(Router("cloudstack", reply)).url)
    assert cloudstack.facts().settings["platform"] == {"name": "cloudstack"} | (
        PLATFORMS["cloudstack"].facts
    )


def test_cloudstacks_drive_has_the_password_too(node):
    files = {"metadata/instance-id.txt": "0042", "password/vm_password.txt": "first\n"}
    for name, text in files.items():
        node.write(f"{MEDIA}/config-2/cloudstack/{name}", text)
    assert opens(cloudstack.facts().settings["platform"]["password-hash"], "first")


@pytest.mark.slow
@pytest.mark.as_root
@pytest.mark.parametrize("variant", ["cloudstack", "exoscale"])
def test_a_password_over_a_machines_life(node, serve, variant):
    machine, router = Machine(node, variant), Router(variant, "first")
    node.dmi(**PLATFORMS[variant].dmi)
    node.env[URL] = serve(router).url
    node.write("/etc/ssh/sshd_config", "Include /etc/ssh/sshd_config.d/*.conf\nUsePAM yes\n")

    def logs_in(password):
        drop_ins = "".join(x.read_text() for x in (node / "/etc/ssh/sshd_config.d").iterdir())
        hashed = machine.read("/etc/shadow").split(":")[1]
        return opens(hashed, password) and "PasswordAuthentication yes" in drop_ins

    def boot():
        machine.run()
        node.run(f"{variant}-check-in")

    boot()
    assert logs_in("first") and router.password is None
    machine.run("rerun")
    assert logs_in("first")
    router.password = "second"
    boot()
    assert logs_in("second") and router.password is None
    machine.run("rerun")
    assert logs_in("second")
    machine.run("reset")
    boot()
    machine.run("rerun")
    assert logs_in("second")

    router.id, router.password = "0043", "third"
    node.run(f"{variant}-check-in")
    assert logs_in("second") and router.password
    machine.move(uuid=2, links=[2])
    boot()
    assert logs_in("third")
    router.id = "0044"
    machine.move(uuid=3, links=[3])
    boot()
    assert not opens(machine.read("/etc/shadow").split(":")[1], "third")
    stored = [x.read_bytes() for x in (node / "/var").rglob("*") if x.is_file()]
    assert stored and not any(b"third" in each for each in stored)


def context(node, **variables):
    text = "".join(f"{name}='{value}'\n" for name, value in variables.items())
    write_files(node, f"{MEDIA}/context", {"context.sh": f"SSH_PUBLIC_KEY='{KEY}'\n{text}"})


@pytest.mark.parametrize("name", ["PASSWORD", "CRYPTED_PASSWORD"])
@pytest.mark.parametrize("end", ["", "_BASE64"])
def test_each_of_opennebulas_passwords(node, name, end):
    text = "pass wörd"
    if name != "PASSWORD":
        text = subprocess.check_output(["openssl", "passwd", "-6", text], text=True)
    context(node, **{name + end: base64.b64encode(text.encode()).decode() if end else text})
    found = opennebula.facts()
    assert opens(found.settings["platform"]["password-hash"], "pass wörd")
    assert "wörd" not in str(found)


@pytest.mark.parametrize(
    "variables", [{"CRYPTED_PASSWORD": "CANARY"}, {"PASSWORD_BASE64": "!"}, {"USERNAME": "a b"}]
)
def test_a_bad_login_does_not_cost_opennebulas_keys(node, capfd, variables):
    context(node, **variables)
    assert opennebula.facts().settings == {"platform": {"name": "opennebula", "ssh-keys": [KEY]}}
    assert "warn" in (log := capfd.readouterr().err) and "CANARY" not in log


@pytest.mark.slow
@pytest.mark.as_root
@pytest.mark.parametrize(("sudo", "has_sudo"), [("", True), ("no", False)])
def test_opennebulas_user_is_the_default_user(node, sudo, has_sudo):
    machine = Machine(node, "opennebula")
    node.write("/etc/early-boot-config/user-data.d/20-site.toml", "")
    context(node, USERNAME="ann", PASSWORD="first", USERNAME_SUDO=sudo)
    machine.run()
    shadow = dict(line.split(":")[:2] for line in machine.read("/etc/shadow").splitlines())
    assert opens(shadow["ann"], "first") and set(shadow) == {"core", "ann"}
    assert machine.read("/home/ann/.ssh/authorized_keys").strip() == KEY
    assert any("ann" in x.read_text() for x in (node / "/etc").glob("sudoers.d/*")) == has_sudo
