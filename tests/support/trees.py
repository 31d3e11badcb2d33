"""Random settings for the seeded property tests."""

_TEXT = ["", "a", "a b", "é☃𝄞", '"', "'", "\\", "\\x41", "\n", "\r\n", "\t", "\0", "\x1b", "\x7f"]


def table(rng, keys=("a", "b", "c.d", "e/f"), depth=3):
    def scalar():
        text = "".join(rng.choices(_TEXT, k=3))
        return rng.choice([text, text, rng.randint(-9, 9), True, 0.5])

    def value():
        kind = rng.random()
        if kind < 0.45 and depth:
            return table(rng, keys, depth - 1)
        return [scalar() for _ in range(rng.randrange(3))] if kind > 0.85 else scalar()

    return {key: value() for key in rng.sample(keys, rng.randint(0, len(keys)))}
