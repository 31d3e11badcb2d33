"""Azure's two kinds of user data, and the check-ins of Azure and Scaleway."""

import json
import shutil

import pytest

from ebc_core import state
from ebc_core.runtime.errors import Failure
from ebc_providers.sources import azure, cd_rom, scaleway
from support.azure import DISC, WireServer, environment
from support.node import HI, MARKER, OK, REPOSITORY
from support.platforms import AZURE_INSTANCE, KEY, PLATFORMS, URL
from support.seeds import enable_cloud_init
from support.vmware import ovf

AZURE = PLATFORMS["azure"]
READY = ("Ready", None, None)
LOWER = b'settings.motd = "low"\nsettings.a = 1'


@pytest.fixture
def imds(serve, monkeypatch):
    def start(user_data=None, first=(), has_custom_data=False, **compute):
        document = AZURE.pages(user_data)[AZURE_INSTANCE]
        document["compute"] |= compute
        document["extended"] = {"compute": {"hasCustomData": has_custom_data}}
        monkeypatch.setenv(URL, serve(AZURE.service(None, first, {AZURE_INSTANCE: document})).url)

    return start


@pytest.mark.parametrize(
    ("files", "user_data", "found"),
    [
        ({f"{DISC}/ovf-env.xml": environment(OK)}, None, (HI, "Azure custom data")),
        ({"/media/cdrom/OVF_ENV.XML": environment(OK)}, OK, (HI, "Azure custom data")),
        (
            {f"{DISC}/ovf-env.xml": environment(), f"{DISC}/CustomData.bin": OK},
            None,
            (HI, "Azure custom data"),
        ),
        (
            {f"{DISC}/ovf-env.xml": environment(OK)},
            LOWER,
            (HI | {"a": 1}, "Azure user data and Azure custom data"),
        ),
        ({f"{DISC}/ovf-env.xml": environment()}, None, None),
        ({"/media/cdrom/ovf-env.xml": ovf([("user-data", "e30K")])}, OK, (HI, "Azure user data")),
    ],
)
def test_custom_data_lies_over_user_data(node, imds, capfd, files, user_data, found):
    for name, content in files.items():
        node.write(name, content)
    imds(user_data)
    given = azure.user_data()
    assert (given and given[:2]) == found
    assert cd_rom.user_data() is None
    logged = capfd.readouterr().err
    assert "CANARY" not in logged
    assert "warn" not in logged


def test_custom_data_that_cannot_be_read_is_not_taken_for_none(node, imds, capfd):
    imds(has_custom_data=True)
    with pytest.raises(Failure, match="provisioning disc is not mounted"):
        azure.user_data()
    imds(OK, has_custom_data=True)
    assert azure.user_data().settings == HI
    assert "only its user data is read" in capfd.readouterr().err
    node.write(f"{DISC}/ovf-env.xml", environment(OK).partition("</UserPassword>")[0])
    with pytest.raises(Failure, match="not valid XML") as failure:
        azure.user_data()
    assert "CANARY" not in str(failure.value)


def test_404_and_410_mean_not_yet(imds):
    imds(OK, first=[(404, ""), (410, "")])
    assert azure.user_data().settings == HI


def test_the_keys_outlive_an_unusable_admin_name_and_a_password_is_explained(imds, capfd):
    imds(osProfile={"adminUsername": "a b", "disablePasswordAuthentication": "false"})
    found = azure.facts().settings["platform"]
    assert (found["ssh-keys"], found.get("users")) == ([KEY], None)
    assert "admin user's password is not set" in capfd.readouterr().err


@pytest.mark.parametrize(
    ("user_data", "failed_step"),
    [
        (None, None),
        (b"settings.CANARY = ", "could not gather"),
        (b'settings.provision.files."/CANARY" = { contents = "", user = "canary" }', "files phase"),
    ],
)
def test_a_whole_first_boot_is_reported_as_it_went(node, serve, user_data, failed_step):
    node.dmi(**AZURE.dmi)
    wire = WireServer(AZURE.service(user_data))
    node.env[URL] = serve(wire).url
    node.ebc("--variant", "azure", code=None)
    node.run("ebc-apply", code=None)
    assert node.run("azure-check-in").stdout == ""
    (report,) = wire.reports
    if failed_step:
        assert report[:2] == ("NotReady", "ProvisioningFailed")
        assert failed_step in report[2]
        assert "canary" not in report[2].lower()
    else:
        assert report == READY


def test_a_node_that_has_booted_is_ready_whatever_its_old_reports_say(node, serve, monkeypatch):
    shutil.copytree(REPOSITORY / "tests/stored/0.1.0/root", node.root, dirs_exist_ok=True)
    node.write(MARKER, "")
    monkeypatch.setenv(URL, serve(wire := WireServer(None, changes=1)).url)
    node.write(state.APPLIED, "")
    azure.check_in()
    node.write(state.REPORTS["gather"], '{"version": 1, "outcome": "failed"}')
    node.write(state.REPORTS["files"], '{"version": 1, "outcome": "unfinished"}')
    azure.check_in()
    assert wire.reports == [READY, READY]
    (node / state.APPLIED).unlink()
    azure.check_in()
    assert wire.reports[2][0] == "NotReady"


@pytest.mark.parametrize("reply", [(200, "<GoalState/>"), (200, ""), (403, "")])
def test_a_check_in_that_did_not_arrive_fails(serve, monkeypatch, reply):
    monkeypatch.setenv(URL, serve(lambda _: reply).url)
    with pytest.raises(Failure, match=r"goal state|WireServer"):
        azure.check_in()


def test_scaleway_hears_only_of_a_boot_that_succeeded(node, serve, monkeypatch):
    monkeypatch.setenv(URL, (server := serve(lambda _: (204, ""))).url)
    scaleway.check_in()
    assert server.requests == []
    node.write(MARKER, "")
    node.dmi(sys_vendor="Scaleway")
    node.run("scaleway-check-in", env={URL: server.url})
    (sent,) = server.requests
    assert (sent.command, sent.path, sent.headers["Content-Type"]) == (
        "PATCH",
        "/state",
        "application/json",
    )
    assert json.loads(sent.body) == {"state_detail": "booted"}


def test_no_check_in_goes_to_a_default_address_under_a_root(node, monkeypatch, capfd):
    node.write(MARKER, "")
    monkeypatch.delattr("socket.socket")
    azure.check_in()
    scaleway.check_in()
    assert capfd.readouterr().err.count("under --root") == 2


def test_where_cloud_init_is_enabled_it_is_left_to_check_in(node, serve):
    enable_cloud_init(node)
    node.dmi(**AZURE.dmi)
    server = serve(WireServer(None))
    assert "cloud-init is enabled" in node.run("azure-check-in", env={URL: server.url}).stderr
    assert server.requests == []
