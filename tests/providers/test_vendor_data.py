import pytest

from ebc_providers.framework.results import Facts, from_platform

FILES = "[settings.provision.files]\n"
GOOD = '"/etc/good" = { contents = "x" }\n'
KEPT = {"/etc/good": {"contents": "x"}}


def provided(user, vendor):
    found = from_platform(
        {"user": user.encode()}, lambda: Facts({}, {}), lambda: {"V": vendor.encode()}
    )
    return found.settings


def test_user_data_wins_over_vendor_data():
    settings = provided('settings.motd = "user"', 'settings = { motd = "vendor", other = 1 }')
    assert settings == {"motd": "user", "other": 1}


@pytest.mark.parametrize(
    ("vendor", "files", "warning"),
    [
        ("\0 not user data", {}, "skipping vendor data: V: "),
        (FILES + GOOD + '"/etc/bad" = { mode = "x" }', KEPT, 'skipping settings.provision.files."'),
        ("settings.motd = 1\n" + FILES + GOOD, KEPT, "skipping settings.motd"),
        (FILES + GOOD + '"/etc/mine/below" = { contents = "x" }', KEPT, "/etc/mine/below"),
    ],
)
def test_what_is_unusable_in_vendor_data_costs_only_itself(capfd, vendor, files, warning):
    settings = provided(FILES + '"/etc/mine" = { contents = "y" }', vendor)
    assert settings == {"provision": {"files": files | {"/etc/mine": {"contents": "y"}}}}
    assert warning in capfd.readouterr().err
