"""A seeded run of faults and operators' commands, with the promises checked after each step."""

import random
from collections import Counter
from contextlib import suppress

from ebc_cluster.datastore import envelope
from support.cluster import TOKEN, backend

_MOST_SERVERS = 5
_EVENTS = {
    "power_on": 14,
    "power_off": 6,
    "new_server": 5,
    "watch": 14,
    "hand_out_token": 5,
    "empty_datastore": 4,
    "back_up_datastore": 3,
    "restore_datastore": 3,
    "restart": 8,
    "rekey": 9,
    "roll": 6,
    "rotate_token": 2,
    "renew": 1,
    "retry": 4,
    "leave": 3,
    "remove": 4,
    "forget": 2,
    "adopt": 1,
    "export": 2,
    "import_": 2,
}


class Story:
    def __init__(self, world, seed):
        self._world, self._random = world, random.Random(seed)
        self._tokens, self._backups, self._exports = [TOKEN], [], []
        self._busy, self._is_calm = [], False
        self.log, self.successes = [], Counter()
        world.meanwhile, world.join_fails = self._meanwhile, lambda: self._by_chance(0.15)

    def tell(self, steps):
        for _ in range(self._random.randint(3, _MOST_SERVERS)):
            self.new_server()
            if self._by_chance(0.3):
                self.back_up_datastore()
        for event in self._random.choices(list(_EVENTS), list(_EVENTS.values()), k=steps):
            self.log.append(f"-- {event}")
            getattr(self, event)()
            if machine := self._pick():
                self._is_healthy(machine)

    def mend(self):
        """Do what the messages ask for, without --force, until every server is healthy."""
        self._is_calm, world = True, self._world
        for _ in range(5):
            self.log.append("-- mending")
            for machine in self._present():
                machine.configure(token=world.token)
            for machine in sorted(self._present(), key=lambda each: not each.is_finished):
                if not machine.is_on:
                    self._boot(machine)
            locked_out = []
            for machine in self._present():
                if not (machine.is_on and self._may_act(machine)):
                    continue
                is_out = machine.is_finished and machine.data[1] not in world.voters(
                    machine.data[0]
                )
                said = self._do(machine, "reconcile").stderr
                if "run `rotate-token` again" in said:
                    locked_out.append(machine)
                if "was removed" in said or is_out:
                    self._do(machine, "leave")
                elif not machine.is_finished:
                    self._do(machine, "bootstrap", "--retry")
                elif not self._is_healthy(machine):
                    self._do(machine, "restart")
            if all(each.is_on and self._is_healthy(each) for each in self._present()):
                return
            if locked_out == self._present():  # A server that knows the old token needs no help.
                self._rotate_again(locked_out[0])
        self._fail("the cluster cannot be mended")

    def _rotate_again(self, machine):
        """Bring a restored datastore under the present token, from whichever earlier one it has."""
        (path := self._world.folder / "new-token").write_text(self._world.token)
        arguments = "rotate-token", f"--new-token-file={path}", "--token-file=-"
        for token in self._tokens[:-1]:
            if self._do(machine, *arguments, stdin=token).returncode == 0:
                return

    # The promises

    def _fail(self, violation):
        raise AssertionError("\n".join([violation, *self.log[-60:]]))

    def _check(self):
        world = self._world
        finished = {each.data[0] for each in world.machines if each.is_finished} - {None}
        world.established = world.established or min(finished, default=None)
        world.expect(finished <= {world.established}, "there are two clusters")
        on_disks = {each.data for each in world.machines}
        for number in world.voters(world.established):
            world.expect((world.established, number) in on_disks, "a voter's data was erased")
        running = world.running_voters(world.established)
        for a, b in ((a, b) for a in running for b in running):
            world.expect(a.services.trusts(b.services), f"{a.name} does not trust {b.name}")
        if world.violations:
            self._fail("; ".join(world.violations))

    def _is_healthy(self, machine):
        done = self._world.run(machine, "health")
        if done.returncode:
            problems = [line for line in done.stdout.splitlines() if line.startswith("problem")]
            self.log.append(f"   {machine.name}: {problems}")
        elif not (self._world.is_ready(machine) and machine.is_finished):
            self._fail(f"{machine.name} is healthy, and does not work")
        return done.returncode == 0

    # Running commands

    def _by_chance(self, probability):
        return not self._is_calm and self._random.random() < probability

    def _present(self):
        return [each for each in self._world.machines if not each.has_left]

    def _pick(self, is_on=True):
        found = [m for m in self._present() if m.is_on == is_on and m not in self._busy]
        return self._random.choice(found) if found else None

    def _may_act(self, machine):
        """Tell whether a server can know of the cluster.

        A new one cannot while the endpoint is silent and the datastore has lost its mark too.
        """
        world = self._world
        if machine.is_finished or not world.established or world.has_quorum():
            return True
        stored = backend(machine.cluster["datastore"]).get("bootstrap")
        for token in self._tokens if stored else ():
            with suppress(envelope.WrongToken):
                return bool(envelope.unseal(stored, "bootstrap", token, dict)[0]["founder"])
        return False

    def _do(self, machine, *arguments, **options):
        """Run a command, which a kill or a power cut may end. Returns None if one did."""
        if not (
            machine and machine.is_on and (arguments == ("prepare",) or self._may_act(machine))
        ):
            return None
        has_fuse = not self._busy and self._by_chance(0.3 if "bootstrap" in arguments else 0.12)
        fuse = self._random.randrange(self._random.choice([4, 16])) if has_fuse else None
        self._busy.append(machine)
        done = self._world.run(machine, *arguments, fuse=fuse, **options)
        self._busy.pop()
        said = [line for line in done.stderr.splitlines() if line[:4] != "info"] if done else []
        outcome = f"exit {done.returncode} {said}" if done else f"killed at {fuse}"
        if has_fuse and not done and self._by_chance(0.6):
            self._world.switch_off(machine)
            outcome += ", by a power cut"
        self.log.append(f"{machine.name} {' '.join(map(str, arguments))}: {outcome}")
        self.successes[arguments[0]] += bool(done and done.returncode == 0)
        if machine.has_left and not done:  # The operator runs it again.
            self._world.run(machine, "leave")
        if arguments != ("prepare",):
            self._world.kubelet(machine)
        self._check()
        return done

    def _meanwhile(self):
        """Have another server act while one is in the middle of a command."""
        if len(self._busy) == 1 and self._by_chance(0.25):
            self._random.choice([self.restart, self.leave, self.remove, self.retry, self.rekey])()

    def _boot(self, machine):
        self._world.switch_on(machine)
        for command in ("prepare", "reconcile", "bootstrap"):
            self._do(machine, command)
        self._world.kubelet(machine)

    # The events

    def power_on(self):
        if machine := self._pick(is_on=False):
            self._boot(machine)

    def power_off(self):
        if machine := self._pick():
            self.log.append(f"{machine.name} is switched off")
            self._world.switch_off(machine)

    def new_server(self):
        if len(self._present()) < _MOST_SERVERS:
            self._boot(self._world.add_machine())

    def watch(self, machine=None):
        machine = machine or self._pick()
        done = self._do(machine, "reconcile", "--mark-change", "--format=json")
        if done and '"restart_due": true' in done.stdout:
            self._do(machine, "restart")

    def roll(self):
        for machine in self._present():
            self.watch(machine)

    def empty_datastore(self):
        self._world.database.unlink(missing_ok=True)
        if self._by_chance(0.5):
            self.new_server()

    def back_up_datastore(self):
        if self._world.database.exists():
            self._backups.append(self._world.database.read_bytes())

    def restore_datastore(self):
        if self._backups:
            self._world.database.write_bytes(self._random.choice(self._backups))

    def restart(self):
        self._do(self._pick(), "restart")

    def rekey(self):
        machine = self._pick()
        for stage in self._random.sample(["trust", "sign", "drop"], 3):
            self._do(machine, "certs", "rekey", "ca", "etcd/ca", f"--stage={stage}")

    def renew(self):
        self._do(self._pick(), "certs", "rotate", "etcd/ca")

    def rotate_token(self):
        machine, token = self._pick(), f"{TOKEN}-{len(self._tokens)}"
        if machine and machine.cluster["token"] == self._world.token and len(self._tokens) < 4:
            self._do(machine, "rotate-token", "--new-token-file=-", stdin=token)
            with suppress(envelope.Unreadable):  # If it has not got as far as its first write.
                stored = backend(machine.cluster["datastore"]).get("pki") or b""
                envelope.unseal(stored, "pki", token, dict)
                self._tokens.append(token)
                self._world.token = token
                self._world.run(machine, "rotate-token", "--new-token-file=-", stdin=token)
                machine.configure(token=token)

    def hand_out_token(self):
        for machine in self._present():
            if machine.is_on:
                machine.configure(token=self._world.token)

    def retry(self):
        self._do(self._pick(), "bootstrap", "--retry")

    def leave(self):
        self._do(self._pick(), "leave")

    def remove(self):
        self._do(self._pick(), "remove", self._random.choice(self._world.machines).name)

    def forget(self):
        done = self._do(self._pick(), "forget")
        if done and "clear the mark" in done.stderr and self._world.established:
            self._fail("the cluster was forgotten")

    def adopt(self):
        self._do(self._pick(), "adopt")

    def export(self):
        machine = self._pick()
        if (done := self._do(machine, "export", "-")) and done.returncode == 0:
            self._exports.append((done.stdout, machine.cluster["token"]))

    def import_(self):
        if self._exports:
            text, token = self._random.choice(self._exports)
            (path := self._world.folder / "export").write_text(text)
            self._do(self._pick(), "import", path, "--token-file=-", stdin=token)
