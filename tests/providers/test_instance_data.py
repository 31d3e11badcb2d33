"""`ds` and `v1` on each platform, in a template and for `cloud-init query`."""

import importlib
import json

import pytest

from ebc_core.runtime import conditions
from ebc_core.runtime.errors import Failure
from ebc_core.settings import instance_data
from ebc_core.state import cloud_init_data
from ebc_providers.sources import ec2
from support.platforms import KEY, PLATFORMS, URL

_EC2 = "/2021-07-15/meta-data"
_MAC = "network/interfaces/macs/02:00:00:00:00:01"


def with_listings(top, items):
    """The pages of a tree, with a listing for each folder."""
    pages = {f"{top}/{path}": text for path, text in items.items()}
    for steps in (path.split("/") for path in items):
        for depth, step in enumerate(steps):
            folder = "/".join([top, *steps[:depth], ""])
            names = [*pages.get(folder, "").split(), step + "/" * (depth < len(steps) - 1)]
            pages[folder] = "\n".join(dict.fromkeys(names))
    return pages


EC2_PAGES = with_listings(
    _EC2,
    {
        f"{_MAC}/vpc-id": "vpc-1",
        "security-groups": "a\nb",
        "iam/info": '{"InstanceProfileId": "AIPA"}',
        "iam/security-credentials/node": '{"SecretAccessKey": "CANARY"}',
        "public-keys/0/openssh-key": KEY,
    },
) | {f"{_EC2}/public-keys/": "0=mine", f"{_EC2}/iam/": "info\nshut\nsecurity-credentials/"}
EC2_PAGES[f"{_EC2}/iam/shut"] = (403, "")
LXD_PAGES = {"/1.0/config": ["/1.0/config/user.role"], "/1.0/config/user.role": "db"}
GCE_PAGES = {"/computeMetadata/v1/project/attributes/?recursive=true": {"a": "b"}}
NETWORK_DATA = {"/openstack/latest/network_data.json": {"services": [{"address": "192.0.2.9"}]}}


@pytest.fixture
def start(node, serve, monkeypatch):
    def start(name, user_data, pages):
        platform = PLATFORMS[name]
        node.dmi(**platform.dmi)
        monkeypatch.delenv("AWS_EC2_METADATA_DISABLED")
        monkeypatch.setenv(URL, serve(platform.service(user_data, replace=pages)).url)
        return importlib.import_module(f"ebc_providers.sources.{platform.module or name}")

    return start


@pytest.mark.parametrize(
    ("name", "pages", "expression", "value"),
    [
        ("oracle", {}, 'ds["id"]', "ocid1.instance"),
        ("aws", {}, "ds.dynamic.instance_identity.document.region", "eu-west-1"),
        (
            "aws",
            EC2_PAGES,
            "(ds.meta_data.network.interfaces.macs.values()|list)[0].vpc_id",
            "vpc-1",
        ),
        ("aws", EC2_PAGES, 'ds["meta-data"].security_groups[1]', "b"),
        ("aws", EC2_PAGES, "ds.meta_data.iam.info.InstanceProfileId", "AIPA"),
        ("aws", EC2_PAGES, "ds.meta_data.iam | list | join", "infoshut"),
        ("aws", EC2_PAGES, "ds.meta_data.public_keys.mine", KEY),
        ("gcp", GCE_PAGES, "ds.meta_data.project_data", '{"a": "b"}'),
        ("lxd", LXD_PAGES, "ds.config.user_role", "db"),
        ("openstack", NETWORK_DATA, "ds.network_json.services[0].address", "192.0.2.9"),
        (
            "openstack",
            with_listings("/latest/meta-data", {"ami-id": "ami-1"}),
            "ds.ec2_metadata.ami_id",
            "ami-1",
        ),
        (
            "alibaba",
            with_listings("/latest/meta-data", {"vpc-id": "v"}),
            "ds.meta_data.vpc_id",
            "v",
        ),
        ("hetzner", {}, "v1.subplatform ~ sys_info.system", "metadataLinux"),
    ],
)
def test_a_template_finds_it(start, name, pages, expression, value):
    text = f"## template: jinja\n#!/bin/sh\n{{{{ {expression} }}}}"
    (command,) = (
        start(name, text.encode(), pages).user_data().settings["provision"]["commands"].values()
    )
    assert command["script"] == f"#!/bin/sh\n{value}"


@pytest.mark.parametrize("name", sorted(set(PLATFORMS) - {"scaleway"}))
def test_the_facts_provider_gives_it_to_the_gather_without_the_user_data(
    node, start, monkeypatch, name
):
    source = start(name, b"CANARY", {})
    monkeypatch.setenv(conditions.STARTED_VARIABLE, "")
    assert source.facts().for_cloud_init == {}
    drop_in = "/etc/early-boot-config/user-data.d/a.toml"
    node.write(drop_in, "settings.provision.cloud-init-interface = true")
    found = source.facts()
    whole = cloud_init_data.document(found.settings["platform"], found.for_cloud_init["ds"])
    public = cloud_init_data.for_anyone(whole)["ds"]
    meta_data = public.get("meta-data") or public["meta_data"]
    assert str(meta_data["instance-id"]) == whole["v1"]["instance_id"]
    assert "CANARY" not in json.dumps(whole) and "Q0FOQVJZ" not in json.dumps(whole)


def test_a_tree_without_end_is_refused(serve, monkeypatch):
    pages = {f"{_EC2}/{'a/' * depth}": "a/" for depth in range(30)}
    handler = PLATFORMS["aws"].service(b"## template: jinja\n#!/bin/sh\nid", replace=pages)
    monkeypatch.setenv("AWS_EC2_METADATA_SERVICE_ENDPOINT", serve(handler).url)
    monkeypatch.delenv("AWS_EC2_METADATA_DISABLED")
    with pytest.raises(Failure, match="over the limit"):
        ec2.user_data()


@pytest.mark.parametrize(
    ("name", "region", "id"),
    [("aws", "cn-north-1", "aws-china"), ("alibaba", "cn-a", "aliyun"), ("gcp", None, "gce")],
)
def test_the_clouds_id(name, region, id):
    assert instance_data.of_platform({"name": name, "region": region})["cloud_id"] == id
