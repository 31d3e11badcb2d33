"""`export` and `import`."""

from unittest import mock

import pytest

from cluster.test_rotate_token import NEW, rotate
from ebc_cluster.datastore.sqlite import Sqlite
from ebc_core.runtime.errors import Failure
from support.cluster import TOKEN
from support.datastores import all_stored, stored

pytestmark = pytest.mark.in_process


@pytest.fixture
def exported(named_servers, tmp_path):
    (server,) = named_servers("a")
    server.do("adopt", "--force")
    server.do("export", tmp_path / "backup")
    return server, tmp_path / "backup"


def test_a_backup_moves_a_cluster_to_another_datastore(exported, new_store, rig):
    (old, backup), other = exported, new_store()
    assert backup.stat().st_mode & 0o777 == 0o600 and b"BEGIN" not in backup.read_bytes()
    server = rig.server(cluster={"datastore": other.url})
    assert "would write" in server.do("import", backup, "--dry-run").stdout
    assert not any(all_stored(other).values())
    as_an_editor_saves_it = "\ufeff" + old.do("export", "-").stdout.replace("\n", "\r\n")
    server.do("import", "-", stdin=as_an_editor_saves_it)
    server.do("import", backup)  # A second time does no harm.
    server.do("bootstrap")
    assert rig.steps() == ["join"] and server.shared() == old.shared()
    assert "would take a off" in server.do("remove", "a", "--dry-run").stdout


@pytest.mark.parametrize("token", [TOKEN, NEW])
@pytest.mark.slow
def test_another_clusters_records_are_overwritten_only_when_asked(
    exported, named_servers, new_server, new_store, token
):
    (old, backup), other = exported, new_store()
    named_servers("x", datastore=other.url, token=token)
    server, before = new_server(datastore=other.url), all_stored(other)
    assert "With --force" in server.do("import", backup, code=1).stderr
    assert all_stored(other) == before
    server.do("import", backup, "--force")
    assert before["pki"] in server.backups()
    assert "warn" not in server.reconcile() and server.shared() == old.shared()


def test_an_old_backup_does_not_undo_a_rekey(exported, store):
    server, backup = exported
    server.do("certs", "rekey", "ca", "--stage=trust")
    record = stored(store)
    assert "later records of this cluster" in server.do("import", backup, code=1).stderr
    assert stored(store) == record


def test_a_datastore_that_was_refilled_with_the_same_keys_is_not_later(exported, store):
    server, backup = exported
    server.do("certs", "rotate", "ca")
    server.do("export", backup)
    store.empty()
    server.reconcile()
    assert "imported" in server.do("import", backup).stderr
    assert server.report("reconcile")["steps"] == []


@pytest.mark.slow
def test_a_backup_with_more_writes_does_not_undo_a_rekey_either(exported, new_store, store):
    (server, backup), other = exported, new_store()
    server.configure(datastore=other.url)
    server.do("import", backup)
    server.do("certs", "rekey", "ca", "--stage=trust")
    left_behind = type(server)(server.root.with_name("left-behind"), **server.cluster)
    left_behind.configure(datastore=store.url)
    rotate(left_behind)
    left_behind.configure(token=NEW)
    left_behind.do("export", backup)
    done = server.do("import", backup, "--token-file=-", stdin=NEW, code=1)
    assert "later records of this cluster" in done.stderr


def test_a_forced_import_that_was_cut_short_leaves_nothing_of_the_other_cluster(
    exported, named_servers, new_store
):
    (stranger,) = named_servers("x", datastore=new_store().url)
    real_swap = Sqlite.swap

    def swap(store, key, old, new):
        if key == "servers":
            raise Failure("cut short")
        return real_swap(store, key, old, new)

    with mock.patch.object(Sqlite, "swap", swap):
        stranger.do("import", exported[1], "--force", code=1)
    assert "is of another cluster" in stranger.do("import", exported[1], "--force").stderr
    stranger.reconcile("--pull")
    assert "would take a off" in stranger.do("remove", "a", "--dry-run").stdout


def test_the_mark_that_the_cluster_is_ready_comes_back(exported, rig):
    server, backup = exported
    server.do("forget", "--force")
    server.do("import", backup)
    rig.server().do("bootstrap")
    assert rig.steps() == ["join"]


def test_a_backup_from_before_a_change_of_token(exported, new_server, store):
    old, backup = exported
    rotate(old)
    store.empty()
    server = new_server(token=NEW)
    assert "give that one with --token-file" in server.do("import", backup, code=1).stderr
    server.do("import", backup, "--token-file=-", stdin=TOKEN)
    server.reconcile()
    assert server.shared() == old.shared()


@pytest.mark.parametrize("damage", [lambda data: data[:-30], lambda _: b"", lambda _: b"[1]"])
def test_a_damaged_backup_changes_nothing(exported, store, damage):
    server, backup = exported
    backup.write_bytes(damage(backup.read_bytes()))
    before = all_stored(store)
    assert "is damaged" in server.do("import", backup, "--force", code=1).stderr
    assert all_stored(store) == before
