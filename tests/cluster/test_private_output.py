"""A secret that is redirected to a new file is not left for others to read."""

import pytest


@pytest.mark.parametrize("command", ["token", "kubeconfig --user alice"])
@pytest.mark.slow
def test_a_new_file_is_closed_and_a_log_keeps_its_mode(new_server, command):
    server = new_server(profile="kubeadm")
    server.reconcile()
    log = server.write("/log", "earlier\n")
    script = f"umask 022; ebc-cluster {command} >new && ebc-cluster {command} >>log"
    server.run("sh", "-c", script, cwd=server.root)
    assert [path.stat().st_mode & 0o777 for path in (server / "new", log)] == [0o600, 0o644]
