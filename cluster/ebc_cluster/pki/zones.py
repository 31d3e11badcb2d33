"""How urgent a certificate's renewal is."""

from typing import NamedTuple

DAY = 86400
_FIVE_YEARS = 1825 * DAY


class Zones(NamedTuple):
    """The instants at which a certificate turns yellow, turns red, and expires."""

    yellow: float
    red: float
    expired: float

    @classmethod
    def of(cls, validity: tuple[int, int], declared_days: float) -> "Zones":
        # A renewed CA keeps its notBefore, so its own span overstates its lifetime.
        lifetime = min(validity[1] - validity[0], declared_days * DAY)
        yellow, red = (210 / 365, 120 / 365) if lifetime < _FIVE_YEARS else (540 / 3650, 360 / 3650)
        return cls(validity[1] - yellow * lifetime, validity[1] - red * lifetime, validity[1])

    def at(self, now: float) -> str:
        return next((name for name in self._fields[::-1] if now >= getattr(self, name)), "green")


class Policy(NamedTuple):
    """Which certificates this run renews."""

    now: float
    spare_yellow: bool = False
    rotate: frozenset[str] = frozenset()
    renews: bool = True

    def reason(self, name: str, zones: Zones) -> str | None:
        if name in self.rotate:
            return "asked for"
        zone = zones.at(self.now)
        if not self.renews or zone == "green" or (zone == "yellow" and self.spare_yellow):
            return None
        return "it has expired" if zone == "expired" else f"it is in the {zone} zone"
