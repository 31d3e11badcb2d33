"""`provision.users`, `provision.groups` and `provision.default-user`."""

from typing import Annotated

from ebc_core.logins import hashes
from ebc_core.schema.base import Closed, Id, Name, matching
from ebc_core.schema.provision import Provision, invalid, place
from ebc_core.settings.tree import KeyPath

PHASE = "files"
SETS = (
    *(
        f"{user}.{field}"
        for user in ("users.*", "default-user")
        for field in ("ssh-authorized-keys", "ssh-import-ids", "groups", "extra-groups")
    ),
    "groups.*.members",
)
ENTRIES = ("users", "groups")

Field = Annotated[str, matching(r"[^:\x00-\x1f]*", "one line of text without a colon")]
FieldPath = Annotated[str, matching(r"/[^:\x00-\x1f]*", "an absolute path without a colon")]
Key = Annotated[str, matching(r"[^\x00\r\n]*[\r\n]*", "one key, on one line")]
SudoRule = Annotated[
    str,
    matching(
        r"(?=.*=)[^\x00-\x08\n-\x1f]*(?<![\\\s])\s*",
        "one sudoers rule without the user's name, such as ALL=(ALL) NOPASSWD:ALL",
    ),
]
Date = Annotated[str, matching(r"\d{4}-\d\d-\d\d", 'a date in quotes, such as "2031-12-31"')]
KeySource = Annotated[
    str, matching(r"(?:gh:|lp:)?\w[\w.+-]*|https?://\S+", "gh:NAME, lp:NAME or a URL")
]


class Account(Closed, frozen=True):
    password_hash: Field | None = None
    """The password's hash, as `openssl passwd -6` prints it. Empty, `*` and `!` are no password."""
    system: bool = False
    """Take the id of a new account from the system range."""
    should_exist: bool = True
    """With false, the account is removed."""


class Group(Account, frozen=True):
    gid: Id | None = None
    """The group's id. The default is the next free one."""
    members: list[Name] = []
    """Users to add to the group. Other members stay."""


class User(Account, frozen=True):
    uid: Id | None = None
    """The user's id. The default is the next free one."""
    gecos: Field | None = None
    """The user's full name, or another comment."""
    home_dir: FieldPath | None = None
    """The home directory. An existing home is moved there."""
    shell: FieldPath | None = None
    """The login shell."""
    primary_group: Name | Id | None = None
    """The user's main group. The default is a new one with the user's name."""
    groups: list[Name | Id] | None = None
    """All of the user's other groups. The user leaves any group that is not listed."""
    extra_groups: list[Name] = []
    """Groups to join, without leaving any. A missing group is created."""
    ssh_authorized_keys: list[Key] = []
    """Public keys that may log in as this user."""
    ssh_import_ids: list[KeySource] = []
    """Where to download more keys: `gh:NAME` for GitHub, `lp:NAME` for Launchpad, or a URL. A
    failure is a warning."""
    sudo: bool | SudoRule | list[SudoRule] | None = None
    """True allows every command without a password, and false removes our rules. Or give sudoers
    rules, without the user's name."""
    lock_password: bool | None = None
    """True keeps the password but refuses it; keys still work. False accepts it again."""
    expire_password: bool = False
    """The next login must choose a new password. This is asked once for each hash."""
    expires: Date | None = None
    """The day on which the account stops working, such as "2031-12-31"."""
    create: bool = True
    """With false, the entry only changes a user who exists."""
    selinux_user: Name | None = None
    """The SELinux user of a new user's logins, such as staff_u."""
    no_create_home: bool = False
    """Do not make a home for a new user."""
    no_user_group: bool = False
    """Do not make a group with a new user's name."""
    no_log_init: bool = False
    """Do not add a new user to the lastlog and faillog databases."""

    def __post_init__(self) -> None:
        if self.expires:
            self.expiry_day()

    def expiry_day(self) -> int:
        """Return `expires` in days since 1970, as /etc/shadow counts."""
        from datetime import date  # Slow to load, and seldom needed.

        try:
            return max(1, (date.fromisoformat(self.expires or "") - date(1970, 1, 1)).days)
        except ValueError:
            raise ValueError("expires is not a day of the calendar") from None


class DefaultUser(User, frozen=True):
    """The account that gets the platform's SSH keys. It has sudo, and no password."""

    enabled: bool = False
    """Make the default user, and the users that the platform names."""
    name: Name | None = None
    """The user's name. The default is the platform's choice, or else the distribution's, such as
    debian, ec2-user or cloud-user."""
    usual_name: Name | None = None
    """Replaces the distribution's choice of name. It is read from /etc/cloud."""
    usual_groups: list[Name] | None = None
    """Replaces the groups that `admin-group` joins. It is read from /etc/cloud."""
    admin_group: bool | None = None
    """Join sudo or wheel, and the distribution's usual groups. It is on unless `groups` is given or
    `sudo` is not true."""


class Keys(Closed, frozen=True):
    groups: dict[Name, Group] = {}
    """Groups, by name."""
    users: dict[Name, User] = {}
    """Users, by name."""
    default_user: DefaultUser | None = None
    """The account that gets the platform's SSH keys."""


def check_new(provision: Provision) -> None:
    """Refuse a `password-hash` that is no hash, which would be stored as it is."""
    accounts: dict[KeyPath, Account | None] = {("default-user",): provision.default_user}
    accounts |= {("users", name): user for name, user in provision.users.items()}
    accounts |= {("groups", name): group for name, group in provision.groups.items()}
    for path, account in accounts.items():
        if account and not hashes.is_password_field(account.password_hash or ""):
            key = (*path, "password-hash")
            fix = "make one with `openssl passwd -6`, and keep a shell from expanding each $"
            raise invalid(f"{place(*key)} is not a whole password hash; {fix}", key)
