"""The shell command that adds a library to the environment in which hillcar is installed."""

import shlex
import sys
from pathlib import Path


def format_install_command(library: str) -> str:
    """Return the command that installs `library` with the tool that created this environment."""
    environment = Path(sys.prefix)
    if (environment / "pipx_metadata.json").is_file():
        return f"pipx inject {_quote_argument(environment.name)} {library}"
    interpreter = _quote_argument(sys.executable)
    if _is_uv_environment(environment):
        return f"uv pip install --python {interpreter} {library}"
    return f"{interpreter} -m pip install {library}"


def _is_uv_environment(environment: Path) -> bool:
    """Return whether uv created `environment`, in which case it has no pip."""
    config_path = environment / "pyvenv.cfg"
    if not config_path.is_file():
        return False
    return any(line.startswith(b"uv =") for line in config_path.read_bytes().splitlines())


def _quote_argument(argument: str) -> str:
    if sys.platform == "win32":
        return f'"{argument}"' if " " in argument else argument
    return shlex.quote(argument)
