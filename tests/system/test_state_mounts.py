"""Binds and wipes, in a private mount namespace."""

from support.bootstrap import Rig


def test_binds_are_seeded_and_a_wipe_stops_at_another_mount(new_server, private, tmp_path):
    with Rig(new_server, tmp_path) as rig:
        state = {"path": "/my state", "binds": ["/etc/kubernetes"]}
        server = rig.server(init="false", cluster={"state": state})
        server.prefix = private.prefix
        server.write("/etc/kubernetes/from-image", "")
        kept = server / "/my state/etc/kubernetes"
        for _ in range(2):
            server.do("prepare")
        server.do("bootstrap", code=1)
        assert (kept / "pki/ca.crt").exists() and not server.pki.exists()

        precious = server.write("/precious/file", "")
        (kept / "volume").mkdir()
        private.run("mount", "--bind", precious.parent, kept / "volume")
        assert "is another mount" in server.do("prepare", code=1).stderr
        assert precious.exists() and (kept / "pki").exists()

        private.run("umount", kept / "volume")
        server.do("prepare")
        assert private.run("ls", server / "/etc/kubernetes").split() == ["from-image"]


def test_a_pods_volume_is_not_mounted_under_the_state_as_well(new_server, private):
    server = new_server(state={"path": "/state", "binds": ["/var/lib/kubelet"]})
    server.prefix = private.prefix
    private.run("mount", "--bind", "--make-shared", server.root, server.root)  # As systemd's is.
    server.do("prepare")
    volume = server / "/var/lib/kubelet/volume"
    private.run("mount", "--mkdir", "--types=tmpfs", "none", volume)
    points = private.run("findmnt", "--list", "--output=TARGET,PROPAGATION").splitlines()
    assert [line.split() for line in points if "kubelet/volume" in line] == [
        [str(volume), "shared"]
    ]
