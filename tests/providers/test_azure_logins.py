"""The admin user of an Azure VM: its name, its password, and who provisions it."""

import shutil

import pytest

from ebc_core.logins import sha512_crypt
from support import clouds
from support.azure import DISC, WireServer, environment
from support.credentials import HASH, KEY
from support.platforms import AZURE_INSTANCE, PLATFORMS, URL
from support.servers import free_port

pytestmark = [pytest.mark.slow, pytest.mark.as_root]
PASSWORD = " CANARY <wörd> & $1 "
OWN_KEY = KEY.replace(" me", " own").replace("KwX9", "KwX8")
SSHD = "/etc/ssh/sshd_config.d/00-early-boot-config.conf"
UUID, VM_ID = "a4b8aa02-ef74-6e47-8182-f6d2ba4166a6", "02aab8a4-74ef-476e-8182-f6d2ba4166a6"


@pytest.fixture
def vm(node, serve):
    """vm(...) describes the VM to IMDS and on the disc, and returns the WireServer."""
    clouds.make_image(node)
    node.dmi(product_uuid=UUID)

    def make(custom_data=b"", password=PASSWORD, admin="azureuser", has_disc=True, vm_id=VM_ID):
        document = PLATFORMS["azure"].pages(None)[AZURE_INSTANCE]
        profile = {"adminUsername": admin, "disablePasswordAuthentication": str(not password)}
        keys = [{"keyData": KEY}] if admin and not password else []
        document["compute"] |= {"osProfile": profile, "publicKeys": keys, "vmId": vm_id}
        shutil.rmtree(node / DISC, ignore_errors=True)
        if has_disc:
            node.write(f"{DISC}/ovf-env.xml", environment(custom_data, password))
        pages = {AZURE_INSTANCE: document}
        return clouds.put_on(node, serve, "azure", None, pages, WireServer).handler

    return make


def boot(node, *command, code=0):
    done = node.ebc("--variant", "azure", *command or ["boot"], code=code)
    assert "CANARY" not in done.stdout + done.stderr
    return done.stderr


def has_the_password(node, name="azureuser"):
    return sha512_crypt.matches(PASSWORD.encode(), clouds.rows(node, "shadow")[name][1])


def takes_passwords(node):
    return "PasswordAuthentication yes" in (node / SSHD).read_text()


def test_the_password_is_a_way_in_and_outlasts_the_disc(node, vm):
    wire = vm()
    boot(node)
    node.run("azure-check-in")
    assert wire.reports == [("Ready", None, None)]
    assert clouds.mentions(node, "CANARY") == []
    assert not [
        path
        for path in clouds.mentions(node, "$6$")
        if "/lib/cloud/" in str(path) or "/run/" in str(path)
    ]
    vm(has_disc=False)
    for commands in ([], ["rerun"], ["reset", "boot"], ["rerun"]):
        assert "password is not set" not in "".join(boot(node, command) for command in commands)
        assert has_the_password(node) and takes_passwords(node), commands


@pytest.mark.parametrize("known_as", [UUID, "another VM"])
def test_a_password_from_cloud_init_stays_only_on_its_own_vm(node, vm, known_as):
    hashed = sha512_crypt.crypt(PASSWORD.encode(), b"salt" * 4)
    for name, row in (("passwd", "x:1000:0::/home/a:/bin/sh"), ("shadow", f"{hashed}:1::::::")):
        node.write(f"/etc/{name}", f"{(node / f'/etc/{name}').read_text()}azureuser:{row}\n")
    node.write("/var/lib/cloud/data/instance-id", known_as)
    wire = vm(has_disc=False)
    for command in ("boot", "rerun"):
        boot(node, command)
    node.run("azure-check-in")
    done = [has_the_password(node), takes_passwords(node), wire.reports[0][0] == "Ready"]
    assert done == [known_as == UUID] * 3


def test_safe_mode_gives_the_password_too_and_a_repair_keeps_it(node, vm):
    vm(b"#cloud-config\nusers: [")
    boot(node, code=1)
    assert has_the_password(node) and takes_passwords(node)
    vm(has_disc=False)
    boot(node, "rerun")
    assert has_the_password(node) and takes_passwords(node)


@pytest.mark.parametrize(
    ("config", "is_azures", "by_ssh"),
    [
        ("users: [default, {name: azureuser, shell: /bin/sh}]", True, True),
        ("user: ann", True, True),
        ("ssh_pwauth: false", True, False),
        (f"user: {{hashed_passwd: '{HASH}', lock_passwd: false}}", False, True),
    ],
)
def test_the_settings_have_the_last_word(node, vm, config, is_azures, by_ssh):
    vm(f"#cloud-config\n{config}".encode())
    boot(node)
    assert (has_the_password(node), takes_passwords(node)) == (is_azures, by_ssh)


@pytest.mark.parametrize(
    ("admin", "config", "expected"),
    [
        ("azureuser", "", {"azureuser": [OWN_KEY, KEY]}),
        ("adm", "", {"adm": [OWN_KEY, KEY]}),
        ("games", "", {"debian": [OWN_KEY, KEY]}),
        ("azureuser", "user: ann", {"ann": [OWN_KEY], "azureuser": [KEY]}),
    ],
)
def test_the_admin_is_the_default_user(node, vm, admin, config, expected):
    node.write("/etc/cloud/cloud.cfg", "system_info: {default_user: {name: debian}}\n")
    vm(f"#cloud-config\nssh_authorized_keys: [{OWN_KEY}]\n{config}".encode(), None, admin)
    boot(node)
    assert clouds.keys(node) == expected
    users = clouds.rows(node, "passwd")
    assert users.keys() - {"root", "games"} == expected.keys()
    assert users[next(iter(expected))][2] == "1000" and not takes_passwords(node)


def test_a_vm_that_nobody_can_enter_is_not_reported_ready(node, vm):
    pool = node.write("/var/lib/hyperv/.kvp_pool_1", other := b"other".ljust(2560, b"\0"))
    wire = vm(has_disc=False)
    assert "password is not set" in boot(node)
    for _ in range(2):
        node.run("azure-check-in")
    assert wire.reports[0][:2] == ("NotReady", "ProvisioningFailed")
    key, value = (
        part.rstrip(b"\0") for part in (pool.read_bytes()[2560:3072], pool.read_bytes()[3072:])
    )
    assert pool.read_bytes().startswith(other) and pool.stat().st_size == 2 * 2560
    assert key == b"PROVISIONING_REPORT" and value.startswith(b"result=error|reason=nobody can")


def test_without_imds_the_disc_gives_the_user_and_its_keys(node, vm):
    vm()
    key = f"<SSH><PublicKeys><PublicKey><Value>{KEY}</Value></PublicKey></PublicKeys></SSH>"
    node.write(f"{DISC}/ovf-env.xml", environment(b"settings.motd = 'hi'", None, key))
    node.env |= {URL: f"http://127.0.0.1:{free_port()}", "EARLY_BOOT_CONFIG_TIMEOUT": "1.5"}
    assert "the provisioning disc alone" in boot(node)
    assert clouds.keys(node) == {"azureuser": [KEY]}
    assert [(node / f"/etc/{name}").read_text().strip() for name in ("hostname", "motd")] == [
        "web",
        "hi",
    ]


@pytest.mark.parametrize("known", [None, UUID, VM_ID.upper()])
def test_the_instance_id_is_the_one_that_cloud_init_has(node, vm, known):
    vm()
    if known:
        node.write("/var/lib/cloud/data/instance-id", f"{known}\n")
    assert f'"{known or UUID}"' in node.run("azure-facts-provider").stdout


@pytest.mark.parametrize("admin", ["ann", ""])
def test_a_copy_of_the_disk_gets_its_own_admin_or_keeps_the_earlier(node, vm, admin):
    vm(password=None)
    boot(node)
    node.dmi(product_uuid=(new := UUID.replace("a4", "77")))
    vm(password=None, admin=admin, has_disc=bool(admin), vm_id=new)
    boot(node)
    boot(node, "rerun")
    assert clouds.keys(node) == {admin or "azureuser": [KEY]}
    assert node.settings()["platform"]["instance-id"] == (new if admin else UUID)


@pytest.mark.parametrize("is_cloud_image", [True, False])
def test_either_the_agent_or_we_provision_and_check_in(node, vm, is_cloud_image):
    if not is_cloud_image:
        shutil.rmtree(node / "/usr/lib/early-boot-config")
    clouds.enable(node, "walinuxagent.service")
    wire = vm()
    boot(node)
    node.run("azure-hand-over")
    node.run("azure-check-in")
    marker = node / "/var/lib/waagent/provisioned"
    done = ["azureuser" in clouds.rows(node, "passwd"), bool(wire.reports), marker.exists()]
    assert done == [is_cloud_image] * 3
    assert not is_cloud_image or marker.read_text() == UUID
