"""The fuzzer's bytes as choices, so that an input gets past the syntax."""

import io

NUMBERS = (0, 1, -1, 2, 420, 512, 0o4755, 2**31, 2**32, 2**63 - 1, 2**63, -(2**63), 2**64, 10**30)


class Choices:
    """Once the bytes run out, each choice is the first."""

    def __init__(self, data):
        self._stream = io.BytesIO(data)

    def below(self, count):
        return int.from_bytes(self._stream.read(1 + (count > 256))) % count

    def one_in(self, count):
        return self.below(count) == count - 1

    def pick(self, options):
        return list(options)[self.below(len(options))]

    def raw(self):
        return self._stream.read(self.below(24))

    def text(self, likely):
        return self.raw().decode(errors="replace") if self.one_in(8) else self.pick(likely)

    def damaged(self, data):
        """With a few stretches overwritten, dropped or added."""
        for _ in range(self.below(4)):
            at, new = self.below(len(data) + 1), self.raw()[: self.pick((1, 1, 2, 24))]
            data = data[:at] + new + data[at + self.pick((len(new), len(new), 0, 1, 9999)) :]
        return data
