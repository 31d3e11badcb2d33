"""The packages that the image lacks for `locale` and `ntp`."""

from ebc_core import state

_TIMESYNCD = ("/usr/lib/systemd/systemd-timesyncd", "/lib/systemd/systemd-timesyncd")
_CHRONY = "/usr/sbin/chronyd"


def for_locale(locale: str | None) -> str | None:
    if not locale or locale.partition(".")[0] in ("C", "POSIX"):
        return None
    if _has_apt():
        return None if state.exists("/usr/sbin/locale-gen") else "locales"
    compiled = (locale.partition(".")[0] + ".utf8", "locale-archive")
    if _has_dnf() and not any(state.exists(f"/usr/lib/locale/{name}") for name in compiled):
        return f"glibc-langpack-{locale.partition('_')[0]}"
    return None


def for_ntp(client: str | None) -> str | None:
    """Return the package that `ntp.client` needs, or None if none has to be installed."""
    if not client or not (_has_apt() or _has_dnf()):
        return None
    programs = {"chrony": [_CHRONY], "systemd-timesyncd": [*_TIMESYNCD]}
    if any(map(state.exists, programs.get(client, [_CHRONY, *_TIMESYNCD, "/usr/sbin/ntpd"]))):
        return None
    if client in programs:
        return client
    return "systemd-timesyncd" if _has_apt() else "chrony"


def _has_apt() -> bool:
    return state.exists("/usr/bin/apt-get")


def _has_dnf() -> bool:
    return state.exists("/usr/bin/dnf")
