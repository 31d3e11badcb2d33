import pytest


@pytest.fixture
def apply(node):
    """apply(text, *flags): ebc-apply on user data. Plain TOML is put under settings.provision."""

    def run(text, *flags, **options):
        prefix = (
            ""
            if text.lstrip().startswith(("{", "settings.", "[settings"))
            else "[settings.provision]\n"
        )
        return node.run("ebc-apply", *flags, "-", stdin=prefix + text, **options)

    return run
