"""Runs mypy once over every built-in's tool.py, each copied under its folder's name."""

import shutil
import sys
import tempfile
from pathlib import Path

from mypy import api

with tempfile.TemporaryDirectory() as scratch:
    copies = [
        str(shutil.copy(source, Path(scratch, f"tool_{source.parent.name.replace('-', '_')}.py")))
        for source in Path("src/tools").glob("*/tool.py")
    ]
    out, err, status = api.run(copies)
sys.stdout.write(out + err)
sys.exit(status)
