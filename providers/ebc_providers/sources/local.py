"""Files in the image."""

from ebc_core.runtime import etc_cloud, limits
from ebc_core.runtime.budget import Budget
from ebc_core.runtime.drop_ins import USER_DATA_FOLDERS, user_data_files
from ebc_providers.framework.results import Found, from_documents, from_file


def preload() -> list[str]:
    """Return what to import before the fork. A cloud-config in the user data then shares it."""
    names = ("image_layer", "users", "system") if etc_cloud.files() else ()
    return [f"ebc_core.userdata.formats.cloud_config.{name}" for name in names]


def drop_ins() -> Found | None:
    """Read every file in early-boot-config/user-data.d, under /usr/lib and /etc, in name order.

    A file in /etc replaces one of the same name in /usr/lib, and a link to /dev/null masks it.
    With provision.cloud-init-interface, /etc/cloud counts too: over 10-cloud.toml, under the rest.
    """
    documents = {}
    budget = Budget()
    for path in user_data_files():
        documents[path] = limits.read_node_file(path) or b""
        budget.charge(len(documents[path]), path)
    desc = " or ".join(USER_DATA_FOLDERS)
    found = from_documents(documents, desc, _of_etc_cloud(documents), is_images_own=True)
    # Even a lone file is named beside its keys, since the provider's name does not tell it.
    return found and found._replace(parts=found.parts or {found.desc: found.settings})


def _of_etc_cloud(documents: dict[str, bytes]) -> tuple[str, Found] | None:
    """Return the layer of /etc/cloud, after the name of the drop-in that it comes just over."""
    if not etc_cloud.files():
        return None
    from ebc_core.userdata.formats.cloud_config import image_layer  # It loads YAML and the schema.

    below = etc_cloud.just_over(documents)
    return (below, Found(settings, "/etc/cloud")) if (settings := image_layer.settings()) else None


def defaults() -> Found | None:
    """Read the image's default settings from /local/user-data-defaults.toml."""
    return from_file("/local/user-data-defaults.toml", is_images_own=True)


def user_data() -> Found | None:
    """Read user data from /var/lib/bottlerocket/user-data.toml."""
    return from_file("/var/lib/bottlerocket/user-data.toml")


def overrides() -> Found | None:
    """Read the settings that beat all others from /local/user-data-overrides.toml."""
    return from_file("/local/user-data-overrides.toml", is_images_own=True)
