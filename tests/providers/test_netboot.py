import pytest

from ebc_providers.sources import kernel_url
from support import servers
from support.node import HI, OK
from support.seeds import enable_cloud_init, layers_of

CREDENTIAL = "early-boot-config.user-data"
PAGES = {"/a?key=SECRET": OK, "/b": "settings = { motd = 'b', b = 1 }"}


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("early-boot-config.url=URL/a?key=SECRET ignition.config.url=URL/b", HI | {"b": 1}),
        ("cloud-config-url=URL/b cloud-config-url=URL/a?key=SECRET cloud-config-url=", HI),
        ('ignition.config.url="data:,settings.motd = %22hi%22"', HI),
        ("url=URL/b", None),
    ],
)
def test_the_last_url_of_each_argument_is_read(node, serve, arguments, expected):
    node.write("/proc/cmdline", arguments.replace("URL", serve(servers.site(PAGES)).url))
    found = kernel_url.user_data()
    assert (found and found.settings) == expected
    assert "SECRET" not in str(found)


def test_a_url_that_fails_is_a_failure_unless_it_is_left_to_cloud_init(node, serve):
    server = serve(servers.site({}))
    node.write("/proc/cmdline", f"cloud-config-url={server.url}/gone?key=SECRET\n")
    error = node.refusal("kernel-url")
    assert "cloud-config-url" in error and "HTTP 404" in error and "SECRET" not in error
    assert node.provide("kernel-url", env={"EARLY_BOOT_CONFIG_OFFLINE": "1"}) is None
    enable_cloud_init(node)
    assert node.provide("kernel-url") is None
    assert len(server.requests) == 1


def test_the_units_credential_wins_over_the_systems_and_metal_reads_neither(node):
    folder = node.write(f"/unit/{CREDENTIAL}", "settings.motd = 'unit'").parent
    node.write(f"/run/credentials/@system/{CREDENTIAL}", OK)
    node.write("/proc/cmdline", "early-boot-config.url=data:,settings.a=1")
    given = node.provide("systemd-credential", env={"CREDENTIALS_DIRECTORY": str(folder)})
    assert given == {"motd": "unit"}
    assert layers_of(node, "metal") == []
    assert layers_of(node, "netboot") == ["25-kernel-url", "25-systemd-credential"]
    assert node.settings() == HI | {"a": 1}


def test_a_unit_without_the_credential_starts_no_provider_for_it(node):
    env = {"CREDENTIALS_DIRECTORY": str(node.write("/unit/other", "").parent)}
    reason = f"systemd has passed no credential {CREDENTIAL}"
    assert reason in node.ebc("--variant", "netboot", "providers", env=env).stdout
    node.write(f"/unit/{CREDENTIAL}", OK)
    assert reason not in node.ebc("--variant", "netboot", "providers", env=env).stdout
