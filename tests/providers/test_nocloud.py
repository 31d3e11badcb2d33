import pytest

from ebc_core.runtime.errors import Failure
from ebc_providers.sources import nocloud
from support import servers
from support.node import HI, OK
from support.seeds import KEY, MEDIA, OTHER_KEY, enable_cloud_init, facts, layers_of, write_files

DISC, FOLDER = f"{MEDIA}/cidata", "/var/lib/cloud/seed/nocloud"
SEED = {"user-data": OK, "meta-data": "instance-id: 0123\nlocal-hostname: web-1\n"}
FACTS = {"name": "nocloud", "instance-id": "0123", "hostname": "web-1"}
VENDOR = 'settings = { motd = "vendor", vendor = true }'


def read():
    found = nocloud.user_data()
    return found and found.settings, nocloud.facts().settings["platform"]


@pytest.mark.parametrize(
    ("folder", "names"),
    [
        (DISC, ("user-data", "meta-data", "vendor-data")),
        (DISC, ("USER_DAT.;1", "meta_dat", "vendor_d")),
        (FOLDER, ("user-data", "meta-data", "vendor-data")),
        (f"{FOLDER}-net", ("user-data", "meta-data", "vendor-data")),
    ],
)
def test_a_seed_gives_user_data_over_vendor_data_and_facts(node, folder, names):
    write_files(node, folder, dict(zip(names, [*SEED.values(), VENDOR], strict=True)))
    assert (node.provide("nocloud"), facts(node, "nocloud")) == (HI | {"vendor": True}, FACTS)


@pytest.mark.parametrize(
    ("meta_data", "expected"),
    [
        ("", {}),
        ("\ufeff# saved on Windows\r\nlocal-hostname: a\r\n", {"hostname": "a"}),
        (f"public-keys: |\n  {KEY}\n  {OTHER_KEY}\n", {"ssh-keys": [KEY, OTHER_KEY]}),
        (f"local-hostname: My VM\npublic-keys: [nonsense, {KEY}]", {"ssh-keys": [KEY]}),
        (
            f'{{"instance-type": "small", "public-keys": {{"0": "{KEY}"}}}}',
            {"instance-type": "small", "ssh-keys": [KEY]},
        ),
    ],
)
def test_meta_data_as_producers_and_people_write_it(node, meta_data, expected):
    write_files(node, DISC, {"meta-data": meta_data, "user-data": ""})
    assert read() == (None, {"name": "nocloud", "instance-id": "nocloud"} | expected)


def test_the_pointer_beats_the_disc_which_beats_the_folder(node):
    write_files(node, FOLDER, {"user-data": "settings.old = 1", "meta-data": "region: r\nh: x"})
    write_files(node, DISC, SEED)
    node.write("/proc/cmdline", "ro ds=nocloud;h=named quiet\n")
    assert read() == (HI, FACTS | {"hostname": "named", "region": "r"})


@pytest.mark.parametrize(
    ("place", "text", "path"),
    [
        ("/proc/cmdline", "ro ds=nocloud;s=URL/seed/", "/seed/%s"),
        ("/proc/cmdline", r"'ds=nocloud-net\;seedfrom=URL/seed'", "/seed/%s"),
        ("/sys/class/dmi/id/product_serial", "ds=nocloud;s=URL/get?key=SECRET&f=", None),
        ("/proc/cmdline", "ds=nocloud;s=URL/__dmi.chassis-serial-number__/%s.x", "/a%%2F1/%s.x"),
        (f"{DISC}/meta-data", "seedfrom: URL/seed/", "/seed/%s"),
    ],
)
def test_seedfrom_is_fetched_but_not_while_offline(node, serve, place, text, path):
    pages = {(path or "/get?key=SECRET&f=%s") % name: data for name, data in SEED.items()}
    server = serve(servers.site(pages))
    node.dmi(chassis_serial="a/1")
    node.write(place, text.replace("URL", server.url))
    assert node.provide("nocloud", env={"EARLY_BOOT_CONFIG_OFFLINE": "1"}) is None
    assert not server.requests
    assert read() == (HI, FACTS)
    assert "SECRET" not in nocloud.user_data().desc


@pytest.mark.parametrize("seedfrom", ["/boot/my seed", "file:///boot/my%20seed/"])
def test_seedfrom_may_be_a_folder_whose_user_data_replaces_the_local_copy(node, seedfrom):
    write_files(node, FOLDER, {"meta-data": f"seedfrom: {seedfrom}", "user-data": "settings.a=1"})
    write_files(node, "/boot/my seed", SEED)
    assert read() == (HI, FACTS)


@pytest.mark.parametrize(
    ("meta_data", "message"),
    [
        ("instance-id:x", "with a space after"),
        ("a: [", "meta-data: YAML error at line"),
        ("seedfrom: /gone", "/gone/user-data, which is missing"),
        ("seedfrom: ftp://127.0.0.1/", "ftp: URLs are not supported"),
        ("seedfrom: URL/__dmi.serial__/", "__dmi.serial__ is unknown"),
        ("seedfrom: URL/__dmi.system-uuid__/", "no value for __dmi.system-uuid__"),
        ("seedfrom: URL/", "user-data: HTTP 404"),
        ("seedfrom: URL/failing/", "user-data after 0.3 s: HTTP 503"),
    ],
)
def test_a_broken_seed_is_not_an_absent_one(node, serve, monkeypatch, meta_data, message):
    monkeypatch.setenv("EARLY_BOOT_CONFIG_TIMEOUT", "0.3" if "failing" in meta_data else "30")
    server = serve(servers.site({"/failing/user-data": (503, "")}))
    node.write(f"{DISC}/meta-data", meta_data.replace("URL", server.url))
    with pytest.raises(Failure, match=message):
        read()


def test_a_misnamed_file_is_named_and_a_bare_pointer_implies_no_url(node, capfd):
    node.dmi(product_serial="ds=nocloud")
    node.write(f"{DISC}/user-data.yaml", OK)
    assert read() == (None, {"name": "nocloud", "instance-id": "nocloud"})
    assert "user-data.yaml is not read; name it user-data" in capfd.readouterr().err


def test_a_disc_that_the_cd_rom_provider_sees_too_is_delivered_once(node):
    write_files(node, DISC, SEED)
    write_files(node, "/media/cdrom", SEED)
    assert layers_of(node) == ["35-nocloud-facts", "40-nocloud"]
    assert layers_of(node, "vmware") == ["30-vmware-cd-rom"]
    assert node.provide("vmware-cd-rom") == HI
    enable_cloud_init(node)
    assert layers_of(node) == ["30-vmware-cd-rom"]
