"""`prepare --dry-run` and `bootstrap --dry-run`. They mount, run and write nothing."""

from ebc_cluster import guards
from ebc_cluster.bootstrap import recovery
from ebc_cluster.bootstrap.waiting import may_init
from ebc_cluster.guards import founding
from ebc_cluster.host import existing, kubeadm, phases
from ebc_cluster.host.member import Member
from ebc_cluster.storage.mounts import real
from ebc_cluster.sync.election import Election
from ebc_core.runtime import log, mounts
from ebc_core.runtime.entry import output

_HAS_FAILED = (*phases.AT_WORK, phases.FAILED)


def _show(plan: list[str]) -> None:
    if plan:
        output("\n".join(f"would {step}" for step in plan))
    else:
        log.info("nothing to do")


def prepare(member: Member, force: bool) -> None:
    declared, plan = member.settings.state, []
    if declared and not phases.is_at_work(member):
        mounted, mark = mounts.points(), phases.read(member)
        if declared.device and real(declared.path) not in mounted:
            plan.append(f"format {declared.device} if it is blank, and mount it at {declared.path}")
            plan += [f"wipe {declared.path} if it holds a failed bootstrap"] * member.settings.wipes
        elif mark.phase in _HAS_FAILED:
            look = recovery.lasting_obstacle if force else recovery.obstacle_to_wiping
            obstacle = look(member, mark)
            plan.append(
                f"keep the state, since {obstacle}" if obstacle else f"wipe {declared.path}"
            )
        plan += [
            f"mount {path} from the state" for path in declared.binds if real(path) not in mounted
        ]
    _show(plan)


def bootstrap(member: Member, retry: bool, force: bool) -> None:
    member.read_only = True
    mark, steps = phases.read(member), member.settings.bootstrap
    if mark.phase == "finished" or not (may_init(member) or steps.join_command):
        return _show([])
    existing.refuse_foreign(member)
    if phases.is_at_work(member):
        return _show(["wait for the bootstrap that is running"])
    hook = ["run after-init-command after the init"] if steps.after_init_command else []
    if mark.phase == "initialised":
        return _show(["mark the cluster as ready", *hook])
    if recovery.may_resume(member, mark):
        return _show(["take this server's member out of etcd, clean up, and join again"])
    if mark.phase in _HAS_FAILED and not retry:
        obstacle = recovery.obstacle_to_wiping(member, mark)
        return _show(
            [f"stay failed, since {obstacle}" if obstacle else "reboot, to wipe the state"]
        )
    cleans_up = mark.phase in _HAS_FAILED and kubeadm.cleanup_command(member)
    plan = ["run cleanup-command"] if cleans_up else []
    if not member.is_server:
        plan.append("wait for the endpoint, and run join-command")
    elif Election(member, "").look().founder:
        plan.append(
            "run join-command" if steps.join_command else "fail: the cluster exists already"
        )
    elif may_init(member):
        guards.refuse(founding.against_init(member), force)
        when = "once the operator asks" if steps.init == "operator" else "if it wins the election"
        plan += [f"run init-command, {when}", *hook]
    else:
        plan.append("wait for another server's init, and run join-command")
    return _show(plan)
