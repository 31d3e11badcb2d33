"""Signed and encrypted user data in a guest, whose TPM has sealed the identity."""

import base64
import shutil
from pathlib import Path

import pytest

from support import canaries
from support.keys import SIGNERS, Identity, Signer
from system.rig.tpm import tpm

pytestmark = pytest.mark.long

FW_CFG = "opt/com.coreos/config"
SEALED = "/etc/credstore.encrypted/early-boot-config.identity"
USER_DATA = """[settings.provision.files]
"/etc/inline" = {{ contents = "{}", mode = 0o600 }}
"/etc/referenced".contents.source = "credential:db"
"""
SEAL = f"""
section status; early-boot-config status --wait || :
section unsigned; ls /etc/unsigned || :
mkdir /etc/credstore.encrypted
given=/sys/firmware/qemu_fw_cfg/by_name/opt/test
cat $given/identity/raw | systemd-creds encrypt --with-key=tpm2 - {SEALED}
cat $given/db/raw | systemd-creds encrypt --with-key=tpm2 - /etc/credstore.encrypted/db
section sealed; cat {SEALED}
"""
# The patterns are split, so that the script is no hit itself.
SEARCH = """
section status; early-boot-config status --wait --all --strict || journalctl -b -u 'early-*'
section files; cat /etc/inline; echo; cat /etc/referenced; echo
section journal; journalctl --all --no-pager
section places; grep -rlsE 'canary(inline|db)[0-9a-f]|AGE-SECRET-KEY-[1]' /etc /var /root /tmp || :
section seal; early-boot-config seal --dry-run || :
"""
FORGET = f"early-boot-config reset; rm /etc/inline /etc/referenced {SEALED}"


def test_a_tpm_opens_signed_user_data_and_no_secret_shows(node, new_guest, tmp_path):
    owner, identity = Signer(tmp_path / "owner"), Identity(tmp_path / "identity")
    inline, db = canaries.new("inline"), canaries.new("db")
    flags = ("--sign", owner.path, "--valid-for=1d", "--encrypt-to", identity.recipient)
    packed = node.run("ebc-publish", "pack", *flags, "-o-", stdin=USER_DATA.format(inline)).stdout
    guest = new_guest("qemu", "apply", files={SIGNERS: owner.line})
    for name in ("age", "age-keygen"):
        shutil.copy(Path(shutil.which(name)), guest.root / "usr/bin")

    def boot(script, fw_cfg, **options):
        with tpm(tmp_path / "tpm") as arguments:
            return guest.boot(script, fw_cfg=fw_cfg, qemu_args=arguments, **options)

    unsigned = 'settings.provision.files."/etc/unsigned".contents = ""'
    first = boot(SEAL, {FW_CFG: unsigned, "opt/test/identity": identity.text, "opt/test/db": db})
    assert "this is not signed" in first.section("status")
    assert "No such file" in first.section("unsigned")

    from_the_image = boot(SEARCH + FORGET, {FW_CFG: packed})
    sealed = base64.b64encode(first.section("sealed").encode()).decode()
    credential = f"type=11,value=io.systemd.credential.binary:early-boot-config.identity={sealed}"
    from_the_hypervisor = boot(SEARCH, {FW_CFG: packed}, smbios=[credential])
    for each in (from_the_image, from_the_hypervisor):
        assert each.section("status").startswith("ok"), each.section("status")
        assert each.section("files").split() == [inline, db]
        assert "is signed by owner" in each.section("journal")
        shown = each.console + "".join(map(each.section, ("status", "journal", "seal")))
        assert not any(secret in shown for secret in (inline, db, "AGE-SECRET-KEY"))
        stored = "/var/lib/early-boot-config/settings.json"
        assert sorted(each.section("places").split()) == ["/etc/inline", "/etc/referenced", stored]
    assert f"{SEALED} (sealed)" in from_the_image.section("seal")
