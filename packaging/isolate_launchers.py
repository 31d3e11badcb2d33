"""Makes the packaged Python executables ignore PYTHON* variables and the user's packages.

Usage: isolate_launchers.py PYTHON PREFIX..., where each prefix is a package's /usr folder.
"""

import re
import sys
from pathlib import Path


def main(python: str, *prefixes: str) -> None:
    for prefix in map(Path, prefixes):
        for path in (*prefix.glob("bin/*"), *prefix.glob("libexec/**/*")):
            if path.is_file():
                path.write_text(re.sub(r"\A#!.*python.*", f"#!{python} -I", path.read_text()))
                path.chmod(0o755)


if __name__ == "__main__":
    main(*sys.argv[1:])
