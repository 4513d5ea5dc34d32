"""Tells a network share from a local disk, because SQLite's write-ahead log is only safe on the second."""

from pathlib import Path

import psutil

SHARED_FILE_SYSTEMS = (
    *("nfs", "cifs", "smb", "afp", "afs", "dav", "webdav", "fuse", "macfuse"),
    *("lustre", "gpfs", "ceph", "beegfs", "gluster", "panfs", "wekafs"),
    *("9p", "vboxsf", "virtiofs", "drvfs"),
)


def on_network(path: Path) -> bool:
    """Whether a path is on a network share. One whose mount is unknown counts as such."""
    path = path.resolve()
    if path.drive.startswith("\\\\"):  # a UNC path, to which Windows also resolves mapped drives
        return True
    mounts = [mount for mount in psutil.disk_partitions(all=True) if path.is_relative_to(mount.mountpoint)]
    mount = max(reversed(mounts), key=lambda candidate: len(candidate.mountpoint), default=None)
    if mount is None or "remote" in mount.opts.split(","):
        return True
    return mount.fstype.startswith(SHARED_FILE_SYSTEMS) and mount.fstype != "fuseblk"


def uses_log(file: Path) -> bool:
    """Whether a database is in write-ahead mode. Only its header is read, so it is safe across a share."""
    with file.open("rb") as header:
        return header.read(19)[18:] == b"\x02"
