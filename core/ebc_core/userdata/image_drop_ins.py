"""The image's drop-ins, for a question that must be answered outside the gather's merge."""

from ebc_core.runtime import drop_ins, etc_cloud, limits, log
from ebc_core.runtime.errors import Failure
from ebc_core.settings.merge import merge
from ebc_core.settings.tree import Table, lookup
from ebc_core.userdata.decode import decode


def readable_drop_ins() -> list[Table]:
    """Return the settings of each drop-in, and of /etc/cloud. A broken one is left out."""
    tables: dict[str, Table] = {"": {}}
    with log.errors_only():  # Their provider gives the warnings.
        for path in drop_ins.user_data_files():
            try:
                tables[path] = decode(limits.read_node_file(path) or b"", path, fetch=False) or {}
            except (Failure, OSError):
                continue
        found = list(tables.values())
        if etc_cloud.files():
            from ebc_core.userdata.formats.cloud_config import image_layer  # It loads YAML.

            found.insert(
                list(tables).index(etc_cloud.just_over(tables)) + 1, image_layer.settings()
            )
    return found


def skip_application_data() -> bool:
    """Tell whether the drop-ins set provision.skip-application-data."""
    return lookup(merge(readable_drop_ins()), "provision", "skip-application-data") is True
