"""A metadata service that is off, or that does not know the machine at one of its addresses."""

import time

import pytest

from ebc_core.net.metadata import Session
from ebc_providers.sources import openstack
from support.node import HI, OK
from support.platforms import PLATFORMS, URL
from support.servers import free_port

SEED = "/var/lib/cloud/seed/nocloud"


def test_a_quick_404_at_one_address_does_not_beat_the_other(serve, monkeypatch):
    real = PLATFORMS["openstack"].service(OK)
    stranger = serve(lambda _: (404, ""))

    def after_the_stranger(request):
        while not stranger.requests:
            time.sleep(0.01)
        time.sleep(0.01)
        return real(request)

    urls = [serve(after_the_stranger).url, stranger.url]
    monkeypatch.setattr("ebc_core.net.metadata.Service.session", lambda it: Session(it, urls))
    assert openstack.user_data().settings["motd"] == "hi"
    assert {each.path for each in stranger.requests} == {"/openstack/latest/meta_data.json"}


def test_404_is_no_answer_until_the_service_knows_the_machine(serve, monkeypatch):
    monkeypatch.setenv(URL, serve(PLATFORMS["openstack"].service(OK, first=[(404, "")])).url)
    assert openstack.user_data().settings["motd"] == "hi"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("variant", "status"), [("aws", None), ("aws", 403), ("openstack", 404), ("azure", None)]
)
def test_a_seed_is_applied_without_the_service(node, serve, variant, status):
    node.dmi(**PLATFORMS[variant].dmi)
    url = serve(lambda _: (status, "")).url if status else f"http://127.0.0.1:{free_port()}"
    node.env |= {URL: url, "AWS_EC2_METADATA_DISABLED": "", "EARLY_BOOT_CONFIG_TIMEOUT": "1.2"}
    node.ebc("--variant", "generic", code=1)
    node.write(f"{SEED}/user-data", OK)
    assert "warn: going on with the NoCloud seed alone" in node.ebc("--variant", "generic").stderr
    assert node.settings() == HI | {"platform": {"name": "nocloud", "instance-id": "nocloud"}}


@pytest.mark.slow
def test_beside_a_seed_a_service_that_has_answered_must_go_on_to(node, serve):
    node.dmi(**PLATFORMS["gcp"].dmi)
    node.write(f"{SEED}/user-data", OK)
    pages = {"/computeMetadata/v1/instance/attributes/ssh-keys": (403, "")}
    env = {URL: serve(PLATFORMS["gcp"].service(None, replace=pages)).url}
    assert "HTTP 403" in node.ebc("--variant", "generic", env=env, code=1).stderr
