"""Running the four type checkers. One that is missing fails its test."""

import sys

from support import ROOT, run

CHECKERS = {
    "mypy": lambda python: ["mypy", "--strict", "--python-executable", python],
    "pyright": lambda python: ["pyright", "--warnings", "--pythonpath", python],
    "ty": lambda python: ["ty", "check", "--error-on-warning", "--python", python],
    "pyrefly": lambda python: [
        "pyrefly",
        "check",
        "--preset",
        "default",
        "--python-interpreter-path",
        python,
    ],
}


def check(name, *paths, python=sys.executable, cwd=ROOT, status=0):
    result = run([sys.executable, "-m", *CHECKERS[name](python), *paths], cwd=cwd, status=status)
    return result.stdout + result.stderr
