"""The command line in a process of its own."""

import subprocess
import sys


def without_torch(*arguments, cwd=None):
    """Gives its output."""
    program = "import sys; sys.modules['torch'] = None; from toolload.scripts.cli import main; main()"
    done = subprocess.run([sys.executable, "-c", program, *arguments], cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout
