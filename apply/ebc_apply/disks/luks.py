"""Planning an encrypted volume."""

from ebc_apply.disks import tab_files
from ebc_apply.disks.draft import Draft, Missing, mismatch, shown
from ebc_apply.disks.model import Device, Key, identities
from ebc_apply.disks.steps import Await, Command, RemoveKey, Run, Step, StoreKey, ZeroEnds, run
from ebc_core import state
from ebc_core.runtime.block_devices import Content
from ebc_core.runtime.errors import Failure
from ebc_core.sections.storage_model import MIB, Luks

_FORMAT = "crypto_LUKS"
_HEADER = 16 * MIB
# A random key cannot be guessed, so it needs none of the slow stretching that a password does.
_FOR_RANDOM_KEYS = ("--pbkdf=pbkdf2", "--pbkdf-force-iterations=1000")


def key_path(name: str, volume: Luks) -> str:
    """Return the path at which a volume's key is stored.

    With a TPM, a random key is stored only until the TPM has taken over from it.
    """
    return f"{state.LUKS_KEYS}/{name}" if volume.tpm2 else f"/etc/luks/{name}"


def plan(draft: Draft, name: str, volume: Luks) -> None:
    setting, path, given = f"luks {name}", f"/dev/mapper/{name}", volume.device
    device, key = draft.require(setting, given), draft.machine.keys[name]
    draft.claim(device, given)
    if volume.tpm2 and not draft.machine.has_tpm:
        raise Missing(f"/dev/tpmrm0 (a TPM, for the volume {name})", optional=False)
    draft.later_tools.append("systemd-cryptsetup")  # It opens the volume at later boots.
    opened = draft.devices.get(draft.machine.real_path(path))
    if opened and opened.path != device.holder:
        raise Failure(f"another volume is open at {path}; give this one another name")
    if (content := device.content) is None:
        draft.later_tools += ["cryptsetup", *["systemd-cryptenroll"] * volume.tpm2]
        what = f"{given} as {name}, unless it is such a volume"
        draft.steps.append(Step("encrypt", what, destroys=volume.wipe_volume))
        _add_device(draft, name, device, None)
        return
    wipes = device.is_fresh or (
        volume.wipe_volume and draft.may_wipe(setting, given, identities(content), device.serial)
    )
    begun = draft.has_begun(setting)
    is_unfinished = begun is not None and begun.stage == "making" and begun.new == content.uuid
    if is_unfinished and (opened or draft.machine.key_opens(device.path, key)):
        uuid = content.uuid
        _finish(draft, name, volume, device, opened)
    elif wipes or content.is_blank or is_unfinished:  # The last has a header, and no key yet.
        uuid = (volume.uuid or draft.uuid_for(setting)).lower()
        _create(draft, name, volume, device, uuid, wipes)
    else:
        uuid = content.uuid
        _reuse(draft, name, volume, device, opened)
    options = ["luks", "nofail", "headless=true", *["discard"] * volume.discard]
    options += ["tpm2-device=auto"] * volume.tpm2
    stored = "none" if volume.tpm2 else key_path(name, volume)
    draft.crypttab.append(tab_files.crypttab_line(name, f"UUID={uuid}", stored, options))


def _create(draft: Draft, name: str, volume: Luks, device: Device, uuid: str, wipes: bool) -> None:
    key, path = draft.machine.keys[name], f"/dev/mapper/{name}"
    if device.size <= _HEADER:
        raise Failure(f"{volume.device} is too small for LUKS, whose header takes 16 MiB")
    making, done = draft.begin(f"luks {name}", device, uuid, wipes)
    draft.wipe(device, volume.device)
    is_cheap = key.origin == "new" and not volume.options
    create = run(
        *("cryptsetup", "luksFormat", "--batch-mode", "--type=luks2", f"--uuid={uuid}"),
        *([f"--label={volume.label}"] if volume.label else []),
        *(_FOR_RANDOM_KEYS if is_cheap else volume.options),
        *(f"--key-file={key.path}", device.path),
    )
    commands = [making, *_store(name, volume, key), create, *_open(name, volume, device, key)]
    commands += [ZeroEnds(path), *_enroll(volume, device, key), done]
    commands += _drop_random_key(name, volume, device, key)
    unlocked_by = "the TPM" if volume.tpm2 else key_path(name, volume)
    what = f"{shown(volume.device, device)} as {path}, unlocked by {unlocked_by}"
    draft.steps.append(Step("encrypt", what, commands))
    content = Content(_FORMAT, volume.label or "", uuid)
    draft.devices[device.path] = device._replace(content=content, slots=())
    _add_device(draft, name, device, Content())


def _finish(draft: Draft, name: str, volume: Luks, device: Device, opened: Device | None) -> None:
    """Plan what is left for a volume that has its key. Whatever it may hold by now is kept."""
    key, path, setting = draft.machine.keys[name], f"/dev/mapper/{name}", f"luks {name}"
    if opened is None:
        draft.reveal("open", path, _open(name, volume, device, key), [device])
        _add_device(draft, name, device, None)
        return
    _, done = draft.pin(setting, draft.memory.entries[setting])
    commands: list[Command] = [ZeroEnds(path)] if opened.content == Content() else []
    commands += [*_store(name, volume, key), *_enroll(volume, device, key), done]
    draft.steps.append(Step("finish", path, commands + _drop_random_key(name, volume, device, key)))


def _reuse(draft: Draft, name: str, volume: Luks, device: Device, opened: Device | None) -> None:
    key, path, content = draft.machine.keys[name], f"/dev/mapper/{name}", device.content
    assert content
    finding = ""
    if content.format != _FORMAT or (volume.label or content.label) != content.label:
        finding = f"holds {content}, and not this LUKS volume"
    elif (volume.uuid or content.uuid).lower() != content.uuid:
        finding = "holds a LUKS volume with another UUID"
    elif key.origin == "new" and not volume.tpm2:
        finding = "holds a LUKS volume, and no key-file is given to open it"
    # In a partition that is still to be made the key cannot be tried. Opening it will tell.
    can_try = not finding and key.is_read and key.origin != "new" and draft.is_unchanged(device)
    has_key = draft.machine.key_opens(device.path, key) if can_try else key.origin != "new"
    if not finding and not has_key and (key.origin == "given" or not volume.tpm2):
        finding = "holds a LUKS volume that its key does not open"
    if finding:
        raise mismatch(volume.device, finding, "wipe-volume", volume.wipe_volume)
    draft.keep(f"luks {name}", content.uuid, device.serial, wipes=volume.wipe_volume)
    if opened is None:
        draft.require_unused(device, volume.device)
        with_tpm = ("attach", name, device.path, "none", "tpm2-device=auto,headless=true")
        commands = _open(name, volume, device, key)
        if not has_key:
            commands = [run("systemd-cryptsetup", *with_tpm), Await(path)]
        draft.reveal("open", path, commands, [device])
        _add_device(draft, name, device, None)
    elif has_key:
        commands = [*_store(name, volume, key), *_enroll(volume, device, key)]
        draft.steps.append(Step("", path, commands + _drop_random_key(name, volume, device, key)))
    elif key.origin == "stored":
        draft.steps.append(Step("", path, [RemoveKey(key_path(name, volume))]))


def _store(name: str, volume: Luks, key: Key) -> list[Command]:
    is_for_recovery = volume.tpm2 and key.origin == "given"
    return [] if is_for_recovery else [StoreKey(key, key_path(name, volume))]


def _open(name: str, volume: Luks, device: Device, key: Key) -> list[Command]:
    options = [*["--allow-discards"] * volume.discard, *volume.open_options]
    options += ["--persistent"] * bool(options)
    opening = run("cryptsetup", "open", *options, f"--key-file={key.path}", device.path, name)
    return [opening, Await(f"/dev/mapper/{name}")]


def _enroll(volume: Luks, device: Device, key: Key) -> list[Run]:
    """Return the command that enrols the TPM, if one is wanted. Repeating it changes nothing."""
    pcrs = f"--tpm2-pcrs={'+'.join(map(str, volume.tpm2_pcrs))}"
    unlock = f"--unlock-key-file={key.path}"
    return [
        run("systemd-cryptenroll", unlock, "--tpm2-device=auto", pcrs, device.path)
    ] * volume.tpm2


def _drop_random_key(name: str, volume: Luks, device: Device, key: Key) -> list[Command]:
    if not volume.tpm2 or key.origin == "given":
        return []
    remove = run("cryptsetup", "luksRemoveKey", "--batch-mode", device.path, key.path)
    return [remove, RemoveKey(key_path(name, volume))]


def _add_device(draft: Draft, name: str, device: Device, content: Content | None) -> None:
    path = f"/dev/mapper/{name}"
    draft.devices[path] = Device(path, device.size - _HEADER, content)
    draft.aliases[path] = draft.aliases[f"/dev/disk/by-id/dm-name-{name}"] = path
