"""The size limit that all the documents of one source share."""

from ebc_core.runtime import limits
from ebc_core.runtime.errors import Failure


class Budget:
    def __init__(self) -> None:
        self.room = limits.USER_DATA  # How many more bytes the documents may have.
        self.unpacked = 0  # How many bytes all the layers of gzip have given.
        self.yaml_values = 0  # How many keys and plain values have been read.

    def charge(self, size: int, source: str) -> None:
        self.room -= size
        if self.room < 0:
            raise Failure(f"{source}: {limits.TOO_LARGE}")

    def is_spent(self) -> bool:
        return (
            self.room < 0
            or self.unpacked > limits.UNPACKED
            or self.yaml_values > limits.YAML_VALUES
        )
