"""The table of stored files. `reset`, `seal` and docs/reference/stored-files.md follow from it."""

DIRECTORY = "/var/lib/early-boot-config"
_RUN = "/run/early-boot-config"

# A file's lifetime is named after what removes it. `seal` does all that `reset` does.
REBOOT, RESET, SEAL, NOTHING = "a reboot", "`reset`", "`seal`", "nothing"

# Each path with its lifetime and its content. One that ends in a slash stands for a folder's files.
TABLE: list[tuple[str, str, str]] = []


def _stored(path: str, lifetime: str, content: str) -> str:
    path = path if path.startswith("/") else f"{DIRECTORY}/{path}"
    TABLE.append((path, lifetime, content))
    return path.removesuffix("/")


# Only a boot tests the markers. A command that is run by hand always does its job.
GATHERED = _stored(
    "/var/lib/bottlerocket/early-boot-config.ran",
    RESET,
    "Empty. While it exists, a boot does not gather.",
)
APPLIED = _stored("apply.ran", RESET, "Empty. While it exists, a boot skips the files phase.")
DUE = _stored("due/", RESET, "An empty file for each other phase that the next boot is to run")
NO_SOURCE = _stored("no-source", RESET, "Empty. No source was found, so the next boot asks again.")
FOLLOWING = _stored("follow-instance", RESET, "Empty. Each boot asks whether the instance is new.")
LINKS_DUE = _stored("links.due", RESET, "Empty. The network has to be fitted to the links again.")
TAKE_OVER_DUE = _stored(
    "take-over.due", RESET, "Empty. What cloud-init did has yet to be recorded as done."
)
PUBLIC = _stored(
    f"{DIRECTORY}-public/status.json",
    RESET,
    "What `status` shows without root, for anyone",
)
SUMMARY_DUE = _stored("summary.due", RESET, "Empty. The console has yet to show the summary.")

SETTINGS = _stored("settings.json", RESET, "The merged table as plain JSON, with no wrapper")
PLATFORM_ENV = _stored("platform.env", RESET, "The platform's facts, for `EnvironmentFile=`")
INSTANCE_DATA = _stored(
    "instance-data.json", RESET, "The platform's metadata, for `cloud-init query`"
)
CLOUD_INIT_INSTANCE = _stored(
    f"{DIRECTORY}-public/cloud-init/", RESET, "What the links in /var/lib/cloud lead to"
)
DELIVERY = _stored(
    "delivery.json",
    RESET,
    "Each layer with its parts, the machine's DMI identity, and whether the API was used",
)
ACCESS = _stored("access.json", RESET, "The logins and the network for safe mode, by provider")
IN_FORCE = _stored(
    "in-force/", RESET, "The files of the applied settings, until new ones have been applied too"
)
ROLLED_BACK = _stored(
    "rolled-back.json", RESET, "Why the latest settings failed, and which phases they went through"
)
REPORT_TO = _stored("report.json", RESET, "Who gets the report, as far as the gather could read")
REPORT_DUE = _stored("report.due", RESET, "Empty. The latest outcome has yet to be reported.")

# The outcome of each step of a boot, by the step's name.
REPORTS = {
    "gather": _stored("last-run.json", RESET, "The outcome of the gather, and of each provider"),
    "files": _stored("last-apply.json", RESET, "The outcome of the files phase"),
    **{
        name: _stored(f"last-apply-{name}.json", RESET, f"The outcome of the {name} phase")
        for name in ("network", "early", "disks", "commands")
    },
}
STEPS = _stored("once/", RESET, "By phase, a record of each command or package step that has begun")
DONE_ONCE = _stored(
    "done-once.json", RESET, "Steps that are taken once, such as a password's expiry"
)
DISKS_SEEN = _stored(
    "disks-seen.json", RESET, "The disks' sizes and mounts, by which a later boot sees a change"
)

SAFE_MODE = _stored("safe-mode.json", SEAL, "The reason. It exists while safe mode lasts.")
SAFE_MODE_ISSUE = _stored(
    "/etc/issue.d/50-early-boot-config.issue", SEAL, "Safe mode's notice before the login prompt"
)
SAFE_MODE_MOTD = _stored("/etc/motd.d/50-early-boot-config", SEAL, "The same, after a login")
UNSAVED = _stored(
    "/etc/early-boot-config/unsaved-state.json",
    SEAL,
    "Records for which the state folder had no room. The next command that finds room moves them.",
)
INSTANCE = _stored("instance.json", SEAL, "The instance's ids, its DMI UUID and its MAC addresses")
RENEWAL_DUE = _stored(
    "renewal.due", SEAL, "Empty. This clone still has the host keys and logins of its original."
)
CLUSTER_CLONED = _stored(
    "cloned-with-cluster-keys", SEAL, "Empty. While it exists, the cluster's services stay down."
)
HOST_KEY_OWNER = _stored(
    "host-key-owner", SEAL, "The DMI UUID of the machine whose own SSH host keys are on this disk"
)
DIGEST_KEY = _stored("digest-key", SEAL, "32 random bytes: the key for the digests of secrets")
DISKS = _stored("disks.json", SEAL, "The disks that have had their one wipe")
NETWORK_RECORD = _stored("network.json", SEAL, "The settings file that gave our network files")
LOGS = _stored("/var/log/early-boot-config/", SEAL, "`commands.log`, with the commands' output")
COMMANDS_LOG = f"{LOGS}/commands.log"

GIVEN = _stored(
    "given.json",
    NOTHING,
    "What the settings, the platform and safe mode gave, and each path that was written. "
    "`reset` forgets what the settings gave besides access, and `seal` all but the paths.",
)
APPLY_JOURNAL = _stored("applied.json", NOTHING, "The files, lines and appended text that are ours")
UNIT_LINKS = _stored("unit-links.json", NOTHING, "The links that we made to enable each unit")
UNFINISHED_ACCOUNT = _stored("unfinished-account.json", NOTHING, "The account being changed")
LUKS_KEYS = _stored("luks/", NOTHING, "The keys of volumes that a TPM unlocks")

CLUSTER_DIRECTORY = f"{DIRECTORY}/cluster"
CLUSTER_SYNC = _stored("cluster/sync.json", NOTHING, "What this server last had in step")
CLUSTER_WATCH = _stored("cluster/watch.json", NOTHING, "The watcher's restarts")
CLUSTER_REFUSED = _stored("cluster/refused-token.json", NOTHING, "A token that was refused")
CLUSTER_DATASTORE = _stored("cluster/datastore.db", NOTHING, "The default datastore, in SQLite")
CLUSTER_LEFT = _stored("cluster/left", NOTHING, "Empty. This node has left its cluster.")
CLUSTER_CHANGED = _stored("cluster/files-changed", NOTHING, "Tells the watcher of new certificates")
CLUSTER_ADDRESS = _stored("cluster/address/", NOTHING, "The node's address")
CLUSTER_BACKUPS = _stored(
    "cluster/backups/", NOTHING, "Keys, certificates and etcd's data that were replaced"
)
CLUSTER_RESTORE = _stored("cluster/restore.json", NOTHING, "A restore of etcd that is under way")
CLUSTER_BOOTSTRAP = _stored(
    "cluster/bootstrap/", NOTHING, "The bootstrap's phase, history, configuration and locks"
)
CLUSTER_RESTARTING = _stored("cluster/restarting/", NOTHING, "The lock of a restart")
CLUSTER_RUNNING = _stored("cluster/running/", NOTHING, "A lock for each command that runs")
CLUSTER_LOGS = _stored("cluster/logs/", SEAL, "The output of those commands")

MEDIA = _stored(f"{_RUN}/media/", REBOOT, "Configuration discs, mounted by label")
CLOUD_INIT_RUN = _stored(
    "/run/cloud-init/", REBOOT, "The state and the facts, in cloud-init's words"
)
CD_ROM_MOUNTED = _stored(f"{_RUN}/cdrom", REBOOT, "Empty. The mount at `/media/cdrom` is ours.")
STEPS_OF_THIS_BOOT = _stored(f"{_RUN}/once/", REBOOT, "The records of every-boot commands")
REBOOT_PENDING = _stored(f"{_RUN}/reboot-pending", REBOOT, "Empty. The machine is going down.")
VERDICT_SHOWN = _stored(f"{_RUN}/verdict-shown", REBOOT, "Empty. The console knows of the failure.")
ASKED = _stored(f"{_RUN}/asked", REBOOT, "Empty. This boot has asked for the instance.")
CLUSTER_FAILURES = _stored(
    f"{_RUN}/cluster-failures/", REBOOT, "Why a reconcile, bootstrap or snapshot has failed"
)
APPLY_RUNTIME = _stored(f"{_RUN}/apply/", REBOOT, "The socket between `ebc-apply` and the gather")
GATHER_RUNTIME = _stored(f"{_RUN}/gather/", REBOOT, "Empty. It marks the gather's unit.")

# Only release 0.2.0 wrote this. `old_records` moves its content into given.json.
OLD_SETTINGS = f"{DIRECTORY}/earlier-settings.json"
