"""Finding a VM in vSphere's inventory, and changing it."""

import os
import time
from typing import Any, NamedTuple
from urllib.parse import unquote

from pyVmomi import vim, vmodl

from ebc_core.runtime import log
from ebc_core.runtime.deadline import Deadline
from ebc_core.runtime.errors import Failure
from ebc_core.runtime.retry import POLL

_UUIDS = ("config.instanceUuid", "config.uuid")
_Inventory = dict[Any, dict[str, Any]]


class Machine(NamedTuple):
    vm: Any
    path: str

    def extra_config(self) -> dict[str, str]:
        if (config := self.vm.config) is None:
            raise Failure(f"vSphere cannot read the configuration of {self.path}; is its host up?")
        return {option.key.lower(): str(option.value or "") for option in config.extraConfig}

    def configure(self, values: dict[str, str]) -> None:
        """Set and remove keys, in one step."""
        before = self.extra_config()
        options = [vim.option.OptionValue(key=key, value=value) for key, value in values.items()]
        self._finish(self.vm.ReconfigVM_Task(vim.vm.ConfigSpec(extraConfig=options)), "change")
        for key, value in values.items():
            if not key.endswith(".encoding") and (value or before.get(key)):
                log.info(f"{'set' if value else 'cleared'} {key}")
        if any(values.values()) and self._is_on():
            log.warn(
                f"{self.path} is running: it reads user data only at a first boot, "
                "and vSphere may drop these keys when it is powered off"
            )

    def power_on(self) -> None:
        if not self._is_on():
            self._finish(self.vm.PowerOnVM_Task(), "power on")
            log.info("powered on")

    def _is_on(self) -> bool:
        return bool(self.vm.runtime.powerState == "poweredOn")

    def _finish(self, task: Any, action: str) -> None:
        deadline = Deadline()
        while (info := task.info).state not in ("success", "error"):
            if not deadline.remaining():
                raise Failure(
                    f"the task to {action} {self.path} is still running after "
                    f"{deadline.seconds:g} s; see whether vSphere is asking a question"
                )
            time.sleep(POLL)
        if info.state == "error":
            raise info.error


def find(content: Any, wanted: str) -> Machine:
    """The one VM with this path, UUID or name. A name may have folders before it."""
    inventory = _inventory(content)
    datacenter = os.environ.get("GOVC_DATACENTER", "").strip("/")
    matches = []
    for entity, properties in inventory.items():
        if isinstance(entity, vim.VirtualMachine):
            path = _path(entity, inventory)
            uuids = [properties[key].lower() for key in _UUIDS if properties.get(key)]
            # vSphere escapes /, \ and % in names.
            named = any(text.endswith(f"/{wanted}") for text in (path, unquote(path)))
            in_scope = not datacenter or f"/{datacenter}/vm/" in path
            if wanted in (path, unquote(path)) or wanted.lower() in uuids or (named and in_scope):
                matches.append((Machine(entity, path), "".join(uuids[:1])))
    if not matches:
        scope = f" in GOVC_DATACENTER ({datacenter})" if datacenter else ""
        raise Failure(
            f"this login sees no VM {wanted!r}{scope}; "
            "give its name, its UUID, or a path such as /DATACENTER/vm/NAME"
        )
    if len(matches) > 1:
        listed = ", ".join(sorted(f"{machine.path} ({uuid})" for machine, uuid in matches))
        raise Failure(f"{wanted!r} matches {len(matches)} VMs; give a path or a UUID: {listed}")
    return matches[0][0]


def _inventory(content: Any) -> _Inventory:
    """Every VM, folder and vApp, fetched in one request."""
    wanted = {
        vim.VirtualMachine: ["name", "parent", "parentVApp", *_UUIDS],
        vim.VirtualApp: ["name", "parentFolder", "parentVApp"],
        vim.Folder: ["name", "parent"],
        vim.Datacenter: ["name", "parent"],
    }
    query = vmodl.query.PropertyCollector
    view = content.viewManager.CreateContainerView(content.rootFolder, list(wanted), True)
    members = query.TraversalSpec(type=vim.view.ContainerView, path="view")
    request = query.FilterSpec(
        objectSet=[query.ObjectSpec(obj=view, skip=True, selectSet=[members])],
        propSet=[query.PropertySpec(type=kind, pathSet=names) for kind, names in wanted.items()],
    )
    found = content.propertyCollector.RetrieveContents([request])
    return {each.obj: {field.name: field.val for field in each.propSet} for each in found}


def _path(entity: Any, inventory: _Inventory) -> str:
    """An inventory path as govc prints it, which leaves out the root folder."""
    if (properties := inventory.get(entity)) is None:
        return ""
    parent = next(filter(None, map(properties.get, ("parentVApp", "parentFolder", "parent"))), None)
    return f"{_path(parent, inventory)}/{properties.get('name', '')}"
