"""Recording what cloud-init did as done by us, so that none of it happens a second time."""

from contextlib import suppress
from functools import partial

from ebc_apply.accounts import passwords
from ebc_apply.commands import phase as commands
from ebc_apply.disks import spent_wipes
from ebc_apply.files import expansion, gifts, taking_back
from ebc_apply.job import Action, Job, show_changes
from ebc_apply.planning.appends import Appended
from ebc_apply.safe_mode import switch
from ebc_apply.sections import ssh_keys
from ebc_apply.steps import runner, user_commands
from ebc_apply.tree import content
from ebc_apply.tree.journal import Journal
from ebc_apply.tree.once import Once
from ebc_apply.tree.view import Tree
from ebc_core import state
from ebc_core.logins import keys
from ebc_core.logins.passwd import Database
from ebc_core.logins.sshd_config import SshdConfig
from ebc_core.net import resource
from ebc_core.runtime import log, plain_files
from ebc_core.runtime.errors import Failure
from ebc_core.schema.provision import Provision
from ebc_core.settings.tree import Table
from ebc_core.state import command_records, given, in_force
from ebc_core.state.given import Gift
from ebc_core.state.phases import COMMANDS, EARLY, FILES, NETWORK, PHASES


def adopt(job: Job, settings: Table, is_boot: bool) -> None:
    """Record the commands as run, and the logins and appends as ours.

    A boot applies no more, unless it has to make up for an edit that failed.
    """
    log.info("cloud-init has set this instance up, so its commands do not run again")
    if was_in_safe_mode := state.exists(state.SAFE_MODE):
        show_changes(_restore_passwords(job))
        if is_boot:
            show_changes(switch.leave_through(partial(_take_back_ssh_access, job), job))
    if has_an_edit_failed := in_force.has_only_the_instance():
        taking_back.undo_passwords()
    listing = job._replace(dry_run=True)
    with log.errors_only():
        runner.record_as_taken(job, EARLY, user_commands.from_settings(listing, EARLY))
        runner.record_as_taken(job, COMMANDS, commands.all_steps(listing))
        _adopt_logins(job)
        _adopt_appends(job)
    spent_wipes.record()
    if is_boot and not has_an_edit_failed:
        gifts.note(job)
        for phase in (each for each in PHASES if each.must_run(settings)):
            is_safe_modes = was_in_safe_mode and phase == NETWORK and state.exists(phase.record)
            if not (is_safe_modes or phase.has_commands_for_every_boot(settings)):
                with state.recording(phase.report, boot=command_records.boot_id()):
                    state.remove(phase.due_marker)
        state.remove(state.SUMMARY_DUE)
        FILES.mark_done(settings)
    state.remove(state.TAKE_OVER_DUE)


def _restore_passwords(job: Job) -> list[Action]:
    """Put back the passwords that safe mode has set or locked, since ours will count as set."""
    with given.changing() as record:
        changed = [gift for gift in record.by_safe_mode if gift.kind == "password"]
    return taking_back.from_accounts(changed, Provision(), job)


def _take_back_ssh_access(job: Job) -> list[Action]:
    """Remove safe mode's settings for sshd, and its keys that these settings do not give."""
    tree, journal, passwd = Tree(), Journal(), Database("passwd", plain_files)
    provision, due = expansion.expand_logins(job.settings, import_keys=False), list[Gift]()
    for name, user in provision.users.items():
        if row := passwd.rows.get(name):
            path = SshdConfig(tree).own_key_file(name, row[2], row[5])
            wanted = set(map(_data, user.ssh_authorized_keys))
            added = ssh_keys.written_in(path, tree, journal)
            due += [Gift("SSH key", name, path, x) for x in added if _data(x) not in wanted]
    with given.changing() as record:
        made = [p for p, x in record.paths.items() if x.is_new and x.origin == state.ACCESS]
    due += [Gift("file", path, path) for path in made if "/sshd_config.d/" in path]
    return taking_back.from_files(due, provision, job)


def _adopt_logins(job: Job) -> None:
    """Note the keys, so that other settings take them back, and that the passwords were set."""
    tree, journal, once, passwd = Tree(), Journal(), Once(), Database("passwd", plain_files)
    for name, user in expansion.expand_logins(job.settings, import_keys=False).users.items():
        if row := passwd.rows.get(name):
            passwords.record_as_given(name, user, once)
            path, wanted = ssh_keys.path_in(row[5]), set(map(_data, user.ssh_authorized_keys))
            lines = (tree.read(path) or "").split("\n")
            journal.record(
                tree.resolve(path), "line", (x for x in lines if _data(x) in wanted - {""})
            )
    once.save()
    journal.end()


def _adopt_appends(job: Job) -> None:
    """Note where each appended text is, so that it is not appended again."""
    tree, journal, provision = Tree(), Journal(), job.settings.provision
    for name, file in provision.files.items():
        is_at_hand = all(isinstance(x, str) or resource.is_inline(x.source) for x in file.append)
        if file.append and file.contents is None and is_at_hand:
            with suppress(Failure, OSError):  # The files phase reports what is wrong with it.
                text = b"".join(user_commands.read(x, provision.fetch) for x in file.append)
                item = tree.get(path := tree.resolve(name, follow=True))
                if text and item and (start := content.whole(item.content).rfind(text)) >= 0:
                    mark = Appended(start, len(text), content.digest_to_store((text,)))
                    journal.record(path, "append", [str(mark)])
    journal.end()


def _data(line: str) -> str:
    return key.data if (key := keys.parse(line)) else ""
