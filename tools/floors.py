"""Print a pip constraints file that pins each dependency to the lowest version that pyproject.toml allows.

    python -m tools.floors

`make test-floors` installs those versions and runs the fast tests and all export tests. Only the packages that users
install are pinned.
"""

import re
import tomllib
from pathlib import Path

NOT_FOR_USERS = ("bench", "dev", "test")


def floors(pyproject: Path) -> dict[str, str]:
    """The lowest version of each package that users install. A requirement that states none is refused."""
    project = tomllib.loads(pyproject.read_text("utf-8"))["project"]
    extras = [needs for name, needs in project["optional-dependencies"].items() if name not in NOT_FOR_USERS]
    found = {}
    for requirement in (need for needs in (project["dependencies"], *extras) for need in needs):
        if match := re.match(r"([\w.-]+)(?:\[.*\])?>=([\w.]+)", requirement):
            found[match[1]] = match[2]
        elif not requirement.startswith(f"{project['name']}["):
            raise SystemExit(f'"{requirement}" in {pyproject} must begin with NAME>=VERSION.')
    return found


if __name__ == "__main__":
    for package, version in floors(Path(__file__).parents[1] / "pyproject.toml").items():
        print(f"{package}=={version}")
