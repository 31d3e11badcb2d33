"""Running the phases on the delivered settings, with the reports and markers that they leave."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress

from ebc_apply.job import Action, EndedWithFailures, Job, run_phase, show_changes, sparing_the_owner
from ebc_core import state
from ebc_core.runtime import log, node
from ebc_core.runtime.errors import Failure
from ebc_core.schema.parsing import parse
from ebc_core.state import command_records, in_force
from ebc_core.state.phases import COMMANDS, DISKS, EARLY, FILES, Phase
from ebc_core.state.progress import progress
from ebc_orchestrator.discover import Choice


class Delivered:
    """settings.json, parsed once."""

    def __init__(self, dry_run: bool = False, retry: bool = False) -> None:
        self.settings = state.delivered_settings() or {}
        try:
            parsed = parse(self.settings)
        except Failure as failure:  # The gather has validated what it wrote.
            raise state.damaged(state.SETTINGS, str(failure)) from None
        self.job = Job(parsed, state.SETTINGS, dry_run, retry)
        self._rehearsed: Job | None = None
        self.have_changed = False  # Whether one of the user's commands has replaced them.

    def run(self, phase: Phase) -> list[Action]:
        """Run one phase, if it has work and no earlier one has failed."""
        if self.have_changed or not phase.must_run(self.settings):
            return []
        with state.turn():
            if step := progress(self.settings).obstacle_to(phase):
                raise Failure(
                    f"the {phase.name} phase is not run, since the {step.title} has not "
                    "succeeded; see `early-boot-config status`, mend the cause and run `ebc-apply`"
                )
            if phase == EARLY:
                self._note_includes()
            if phase in (DISKS, FILES):
                self._refuse_without_includes(phase)
            if phase not in (FILES, COMMANDS) and in_force.is_being_replaced():
                self._rehearse()
            with _first_boot_again_on_failure(phase):
                if phase.runs_commands:
                    return self._run_commands(phase)
                with state.recording(phase.report):
                    actions = (
                        files_phase(self._rehearsed or self.job)
                        if phase == FILES
                        else run_phase(phase, self.job)
                    )
                phase.mark_done(self.settings)
                return actions

    def _note_includes(self) -> None:
        """Record which files the boothooks are to write, so that no clone reads them."""
        if (awaited := self.job.settings.provision.awaited_includes) and not self.job.dry_run:
            from ebc_core.state import given  # A later boot has no use for it.

            with given.changing() as record:
                record.includes = sorted({*record.includes, *awaited})

    def _refuse_without_includes(self, phase: Phase) -> None:
        """Fail if a part of the user data is still missing, although the boothooks have run."""
        if node.is_live() and (awaited := self.job.settings.provision.awaited_includes):
            with _failing(phase):
                if absent := [path for path in awaited if not state.exists(path)]:
                    raise Failure(
                        f"the user data includes {absent[0]}, which no boothook has written; "
                        f"see {state.COMMANDS_LOG}"
                    )
                raise Failure(
                    f"the gather has not read {', '.join(awaited)}; run `early-boot-config rerun`, "
                    "and keep such a file out of /tmp, /root and /home, which its sandbox hides"
                )

    def _rehearse(self) -> None:
        """Fetch and plan the files before an earlier phase changes a machine that is in order."""
        from ebc_apply.files import usable_keys  # A later boot has no files phase.
        from ebc_apply.files.phase import rehearse

        if self._rehearsed is None:
            with _failing(FILES):
                usable_keys.check_ahead(self.job.settings)
                earlier = parse(in_force.kept_settings())
                self._rehearsed = sparing_the_owner(self.job, lambda job: rehearse(job, earlier))

    def _run_commands(self, phase: Phase) -> list[Action]:
        """Run a phase with commands. If one gathers again or resets, the outcome is dropped."""
        steps, has_ended = list[object](), False
        with state.out_of_turn(), command_records.one_at_a_time(phase):
            try:
                with state.recording(phase.report, boot=command_records.boot_id(), steps=steps):
                    actions = run_phase(phase, self.job._replace(note_step=steps.append))
                has_ended = True
            except EndedWithFailures:
                has_ended = True
                raise
            finally:
                with state.turn():
                    self._settle(phase, has_ended)
        return actions

    def _settle(self, phase: Phase, has_ended: bool) -> None:
        if (now := state.read_settings()) is None:
            command_records.forget(phase)
        if now != self.settings:
            log.warn("the settings have changed meanwhile, so this run ends here")
            self.have_changed = True
            state.remove(phase.report)
        elif has_ended:
            phase.mark_done(self.settings)


def load(
    report_in: Phase, dry_run: bool = False, retry: bool = False, is_boot: bool = False
) -> Delivered | None:
    """Return the delivered settings, if there are any. A fault in them fails that phase.

    What the gather has found out about the instance is acted on first.
    """
    if state.exists(state.RENEWAL_DUE) and not dry_run:
        from ebc_apply import identity  # Only a clone needs it.

        with state.turn(), _failing(FILES):
            show_changes(identity.renew())
    now = progress()
    # Without safe mode, a failed gather leaves the settings before it to be applied.
    has_failed = now.gather.outcome in ("failed", "unfinished")
    if has_failed and not now.is_applied and state.exists(state.ACCESS):
        raise Failure(
            "no user data is applied, since the gather has failed; "
            "correct the cause and run `early-boot-config rerun`"
        )
    if not state.exists(state.SETTINGS):
        log.info(f"nothing to do: there is no {node.path(state.SETTINGS)}")
        return None
    with nullcontext() if dry_run else _failing(report_in):
        given = Delivered(dry_run, retry)
        if state.exists(state.TAKE_OVER_DUE) and not dry_run:
            from ebc_apply import take_over  # One boot of a machine needs it.

            take_over.adopt(given.job, given.settings, is_boot)
        return given


@contextmanager
def _failing(phase: Phase) -> Iterator[None]:
    """Report a failure of the block as the phase's, although that has not begun."""
    try:
        yield
    except (Failure, OSError):
        with state.turn(), _first_boot_again_on_failure(phase), state.recording(phase.report):
            raise


def give_a_way_in(choice: Choice, for_good: bool = True) -> list[Action]:
    """After a failure, go back to the earlier settings or, without any, enter safe mode."""
    from ebc_apply import rollback  # Only a failure needs these.
    from ebc_apply.safe_mode import switch

    can_go_back = in_force.is_being_replaced() and not command_records.is_reboot_pending()
    if can_go_back and (actions := rollback.restore(for_good)) is not None:
        return actions
    return switch.enter(choice)


def files_phase(job: Job) -> list[Action]:
    """Run the files phase for the delivered settings, which alone end safe mode."""
    if state.exists(state.SAFE_MODE):
        from ebc_apply.safe_mode import switch  # Only a boot after a failed one needs it.

        actions = switch.leave_through(lambda: _with_a_usable_key(job), job)
    else:
        actions = _with_a_usable_key(job)
    from ebc_apply.files import gifts, handover  # A later boot has no files phase.

    actions += gifts.note(job)
    return actions + handover.after_removals(job, actions)


def _with_a_usable_key(job: Job) -> list[Action]:
    """Run the files phase, and fail it if none of the keys that it was to give is usable."""
    from ebc_apply.files import usable_keys  # A later boot has no files phase.

    if in_force.is_being_replaced() and not job.dry_run:
        usable_keys.check_ahead(job.settings)
    actions = run_phase(FILES, job)
    if not job.dry_run:
        usable_keys.check(job.settings)
    return actions


@contextmanager
def _first_boot_again_on_failure(phase: Phase) -> Iterator[None]:
    """Have the next boot gather again after a failure, so that corrected user data takes effect.

    A command cannot undo a first boot that worked.
    """
    try:
        yield
    except (Failure, OSError):
        if phase != COMMANDS and not (phase.runs_commands and state.exists(state.APPLIED)):
            with suppress(OSError):
                state.request_first_boot()
        raise
