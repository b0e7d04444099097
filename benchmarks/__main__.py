"""Run every benchmark, and print all the figures that the docs quote."""

import argparse
import os
import pkgutil
import platform
import subprocess
import sys
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

from .closed_loop import OURS, PEERS


def modules() -> list[str]:
    """The modules of this package that have a `main`."""
    names = [found.name for found in pkgutil.iter_modules([str(Path(__file__).parent)])]
    public = [name for name in names if not name.startswith("_")]
    return [name for name in public if hasattr(import_module(f".{name}", __package__), "main")]


def main(argv: list[str] | None = None) -> None:
    """Run each in a process of its own, so that none warms up or slows down another."""
    available = modules()
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--data", type=Path, help="the folder of measured logs, for `logs`")
    parser.add_argument("--only", nargs="+", choices=available, default=available)
    parser.add_argument("--seeds", type=int, default=2, help="of the closed-loop runs")
    parser.add_argument("--first-seed", type=int, default=20, help="lower ones served development")
    options = parser.parse_args(argv)
    seeds = ["--seeds", str(options.seeds), "--first-seed", str(options.first_seed)]
    arguments = {
        "closed_loop": [*seeds, "--controllers", "stock", "true", OURS, *PEERS],
        "imperfect": ["--seed", str(options.first_seed)],
        "logs": ["--data", str(options.data)],
    }
    packages = [f"{name} {version(name)}" for name in ("numpy", "scipy", "casadi", "do-mpc")]
    print(f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    print(", ".join(packages))
    failed = []
    for name in options.only:
        print(f"\n## {name}", flush=True)
        if name == "logs" and options.data is None:
            print("\nLeft out: give --data, the folder of the measured logs.")
            continue
        command = [sys.executable, "-m", f"{__package__}.{name}", *arguments.get(name, [])]
        if subprocess.run(command, check=False).returncode:
            failed.append(name)
    if failed:
        sys.exit(f"These benchmarks failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
