"""The files of the settings that the disk tools read, such as a share's password or a key."""

import re

from ebc_apply.job import Action, Job
from ebc_core.schema.provision import Provision
from ebc_core.sections.storage import mount_points


def write(job: Job, storage: Provision) -> list[Action]:
    """Write them now, since the files phase comes after the disks."""
    if job.dry_run or not (storage.files or storage.links):
        return []
    from ebc_apply.files import phase  # Slow to load.

    options = [word for mount in storage.mounts.values() for word in mount.options]
    paths = re.findall(r"=(/[^,]+)", ",".join(options))  # As in credentials=/etc/smb.cred.
    paths += [each.key_file for each in storage.luks.values() if isinstance(each.key_file, str)]
    paths += ["/etc/mke2fs.conf"] if storage.filesystems else []
    paths += ["/etc/hosts", "/etc/ceph", "/etc/davfs2"] if storage.mounts else []
    # A mount would hide a file below it. An option such as lowerdir= may also name one above it.
    points = [f"{point.rstrip('/')}/" for point in mount_points(storage)]
    points += ["/home/", "/var/home/"]  # useradd does not fill a home that exists.
    folders = [f"{path.rstrip('/')}/" for path in paths]
    apart = (a for a in folders if not any(a.startswith(b) or b.startswith(a) for b in points))
    return phase.write_ahead(job, apart)
