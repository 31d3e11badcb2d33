"""What is particular to one platform's facts, and what a malformed fact costs."""

import base64
import copy
import gzip
import json

import pytest

from ebc_core.runtime.errors import Failure
from ebc_core.schema.validation import validated
from ebc_core.settings.settings_json import Layer
from ebc_providers.framework import dhcp, facts
from ebc_providers.sources import (
    akamai,
    alibaba,
    azure,
    digitalocean,
    ec2,
    gce,
    hetzner,
    oracle,
    scaleway,
    upcloud,
    vmware,
    vultr,
)
from support.node import HI, OK
from support.platforms import KEY, OTHER_KEY, PLATFORMS, URL
from support.servers import site
from support.vmware import guestinfo, ovf

RESTRICTED = f'restrict,command="echo hi" {KEY}'


@pytest.mark.parametrize(
    ("raw", "kept", "warnings"),
    [
        (
            {"instance_id": 42, "zone": "", "region": b" eu\n"},
            {"instance-id": "42", "region": "eu"},
            0,
        ),
        ({"hostname": "web.example.com."}, {"hostname": "web.example.com"}, 0),
        ({"hostname": "My Server", "region": "eu"}, {"region": "eu"}, 1),
        ({"hostname": "a" * 64, "zone": "a\nb", "region": ["eu"], "instance_id": b"\xff"}, {}, 4),
        ({"private_ipv4": "10.0.0.7/8", "public_ipv4": "::1"}, {"private-ipv4": "10.0.0.7"}, 1),
        ({"tags": {"a": 1, "b": None, "c": {}, "": "x"}}, {"tags": {"a": "1", "b": ""}}, 2),
        (
            {"ssh_keys": f"\ufeff{KEY}\r\n# note\r\n\r\n{OTHER_KEY}\r{KEY}"},
            {"ssh-keys": [KEY, OTHER_KEY]},
            0,
        ),
        (
            {"ssh_keys": {"a": [RESTRICTED, "CANARY", 1.5], "b": None}},
            {"ssh-keys": [RESTRICTED]},
            2,
        ),
        ({"ssh_keys": ["ssh-rsa", "ssh-rsa AAAA!", f"{KEY}\0"]}, {}, 3),
        ({"users": {"ann": KEY, "a b": KEY, "0": KEY, "../x": KEY}}, {"users": {"ann": [KEY]}}, 3),
    ],
)
def test_a_malformed_fact_is_a_warning_and_costs_nothing_else(capfd, raw, kept, warnings):
    assert facts.table("acme", **raw) == {"name": "acme", **kept}
    logged = capfd.readouterr().err
    assert logged.count("warn:") == warnings
    assert "CANARY" not in logged


def mutations(value):
    """The value with each of its parts, in turn, replaced by each of a few wrong ones."""
    keys = value if isinstance(value, dict) else range(len(value)) if type(value) is list else ()
    for key in keys:
        for wrong in (None, 1.5, "a b\n\ud800", [[]], {"x": 1}, *mutations(value[key])):
            changed = copy.copy(value)
            changed[key] = wrong
            yield changed


class Pages(dict):
    """A session that needs no server, since there are about a thousand cases."""

    name = "the stand-in"
    headers = {"Accept": "application/json"}  # noqa: RUF012

    def get(self, path, _=None):
        return json.dumps(self[path]).encode()


@pytest.mark.parametrize("source", [akamai, azure, digitalocean, oracle, scaleway, upcloud, vultr])
def test_no_wrong_value_in_a_document_makes_the_facts_invalid(source):
    row = source._CLOUD
    pages = PLATFORMS[row.variant].pages(None)
    pages |= {
        path: page(Pages) for path, page in pages.items() if source is akamai and callable(page)
    }
    documents = {path: page for path, page in pages.items() if isinstance(page, dict | list)}
    for path, document in documents.items():
        for changed in mutations(document):
            if source is not azure or isinstance(changed["compute"], dict):
                found = row.found(row.describe(row.document(Pages(documents | {path: changed}))))
                assert validated([Layer("facts", found.desc, found.settings)]) == found.settings
                assert str(found).encode()


EXPIRY = '{"userName":"e","expireOn":"2999-01-01T00:00:00+0000"}'
EXPIRING = f"eve:{KEY.rpartition(' ')[0]} google-ssh {EXPIRY}"


@pytest.mark.parametrize(
    ("instance", "project", "users", "warning"),
    [
        ({"block-project-ssh-keys": "TRUE"}, {}, ["ann"], ""),
        ({"block-project-ssh-keys": "false"}, {"sshKeys": f"cy:{KEY}"}, ["ann", "bob", "cy"], ""),
        ({"sshKeys": f"old:{KEY}"}, {}, ["ann", "old"], ""),
        ({"enable-oslogin": "TRUE"}, {"enable-oslogin": "FALSE"}, [], "OS Login"),
        ({}, {"enable-oslogin": "true"}, [], "OS Login"),
        ({"enable-oslogin": "FALSE"}, {"enable-oslogin": "TRUE"}, ["ann", "bob"], ""),
        ({"ssh-keys": f"{EXPIRING}\r\nann: {KEY}\r\n"}, {}, ["ann", "bob"], "it expires"),
        ({"ssh-keys": f"{KEY}\n{KEY} at 12:00"}, {}, ["bob"], "USER:KEY"),
        ({"ssh-keys": "eve:not a key"}, {}, ["bob", "eve"], "SSH key 1 for eve"),
    ],
)
def test_whose_keys_gce_gives(serve, monkeypatch, capfd, instance, project, users, warning):
    pages = {
        f"/computeMetadata/v1/{owner}/attributes/{name}": value
        for owner, attributes in {"instance": instance, "project": project}.items()
        for name, value in attributes.items()
    }
    monkeypatch.setenv(URL, serve(PLATFORMS["gcp"].service(None, replace=pages)).url)
    assert sorted(gce.facts().settings["platform"].get("users", {})) == users
    logged = capfd.readouterr().err
    assert warning in logged if warning else logged == ""


def test_ec2_is_asked_for_one_token_and_its_own_variable_wins(node, serve):
    ours, own = (serve(PLATFORMS["aws"].service(None)) for _ in range(2))
    node.run(
        "ec2-facts-provider", env={URL: ours.url, "AWS_EC2_METADATA_SERVICE_ENDPOINT": own.url}
    )
    assert ours.requests == []
    assert [request.command for request in own.requests] == ["PUT"] + 12 * ["GET"]


@pytest.mark.parametrize(
    ("source", "name", "value"),
    [(ec2, "ami_id", "ami-7"), (azure, "imds.compute.location", "westeurope")],
)
def test_a_template_finds_metadata_under_cloud_inits_names(serve, monkeypatch, source, name, value):
    text = f"## template: jinja\n#cloud-config\nlocale: {{{{ ds.meta_data.{name} }}}}"
    pages = {"/2021-07-15/meta-data/ami-id": "ami-7"}
    url = serve(
        PLATFORMS["aws" if source is ec2 else "azure"].service(text.encode(), replace=pages)
    ).url
    monkeypatch.setenv(URL, url)
    monkeypatch.setenv("AWS_EC2_METADATA_SERVICE_ENDPOINT", url)
    assert source.user_data().settings == {"provision": {"locale": value}}


def test_a_base_url_may_have_a_path_and_alibaba_may_offer_no_token(serve, monkeypatch):
    monkeypatch.setenv(URL, serve(site({"/base/latest/user-data": OK})).url + "/base/")
    assert alibaba.user_data()[:2] == (HI, "Alibaba Cloud user data")


def test_hetzner_takes_base64_and_skips_broken_vendor_data(serve, monkeypatch, capfd):
    pages = {"/hetzner/v1/metadata": "instance-id: 0123\nvendor_data: 'settings = ['"}
    service = PLATFORMS["hetzner"].service(base64.encodebytes(gzip.compress(OK)), replace=pages)
    monkeypatch.setenv(URL, serve(service).url)
    assert hetzner.user_data()[:2] == (HI, "Hetzner user data")
    assert "skipping vendor data" in capfd.readouterr().err
    assert hetzner.facts().settings["platform"]["instance-id"] == "0123"


def test_a_document_that_cannot_be_read_is_a_failure(serve, monkeypatch):
    monkeypatch.setenv(URL, serve(lambda _: (200, "<html>Welcome</html>")).url)
    for source in (hetzner, digitalocean, azure):
        with pytest.raises(Failure, match=r"JSON|must have lines"):
            source.facts()


METADATA = f"instance-id: 007\r\nlocal-hostname: web\r\npublic_keys_data: |\r\n  {KEY}\r\n"
PACKED = base64.b64encode(gzip.compress(METADATA.encode())).decode()
WEB = {"instance-id": "007", "hostname": "web", "ssh-keys": [KEY]}
UUID = {"instance-id": "4210-ab"}
VAPP = ovf(
    [("hostname", "web"), ("public-keys", f"{KEY} {OTHER_KEY}"), ("password", "CANARY")],
    [("instance-id", "sibling")],
)


@pytest.mark.parametrize(
    ("keys", "disc", "found"),
    [
        ({}, None, UUID),
        ({"metadata": "---", "metadata.encoding": " "}, None, UUID),
        ({"metadata": METADATA, "ovfEnv": VAPP}, None, WEB),
        ({"metadata": PACKED, "metadata.encoding": "gzip+base64"}, None, WEB),
        (
            {"metadata": json.dumps({"local-hostname": "My VM \N{ROCKET}", "public-keys": [KEY]})},
            None,
            UUID | {"ssh-keys": [KEY]},
        ),
        ({"ovfEnv": VAPP}, None, WEB | UUID | {"ssh-keys": [KEY, OTHER_KEY]}),
        ({}, ovf([("guestinfo.metadata", PACKED), ("guestinfo.metadata.encoding", "b64")]), WEB),
    ],
)
def test_vmware_facts(node, monkeypatch, keys, disc, found):
    guestinfo(node, {f"guestinfo.{key}": value for key, value in keys.items()})
    node.dmi(product_uuid="4210-AB")
    monkeypatch.setenv("PATH", node.env["PATH"])
    if disc:
        node.write("/media/cdrom/OVF_ENV.XML", disc)
    given = vmware.facts().settings
    assert "CANARY" not in str(given)
    for about_the_password in ("password-hash", "expire-password", "to-erase"):
        assert bool(given["platform"].pop(about_the_password, None)) == ("ovfEnv" in keys)
    assert given == {"platform": {"name": "vmware", **found}}


@pytest.mark.parametrize(
    ("name", "lease"),
    [
        ("/run/systemd/netif/leases/2", "SERVER_ADDRESS=192.0.2.1\nOPTION_245=c000020a\n"),
        (
            "/run/NetworkManager/devices/2",
            "[dhcp4]\ndhcp4.dhcp_server_identifier=192.0.2.1\ndhcp4.private_245=c0:00:02:0a\n",
        ),
        (
            "/var/lib/dhcp/dhclient.eth0.leases",
            "lease {\n  option dhcp-server-identifier 192.0.2.99;\n}\n"
            "lease {\n  option dhcp-server-identifier 192.0.2.1;\n"
            "  option unknown-245 c0:0:2:a;\n}\n",
        ),
    ],
)
def test_each_dhcp_clients_lease_is_read(node, name, lease):
    assert (dhcp.server(), dhcp.address_option(245), dhcp.gateway()) == (None, None, None)
    node.write(name, lease)
    assert (dhcp.server(), dhcp.address_option(245)) == ("192.0.2.1", "192.0.2.10")
