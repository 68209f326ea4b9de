"""A `command:` model: writes a fixed image, or echoes its input."""

import os
import sys
from pathlib import Path

seed, *image_paths = sys.argv[1:]
if image_paths:
    sys.stdout.buffer.write(Path("inputs/reply.png").read_bytes())
else:
    reply = f"{seed} {os.environ['MODELTELL_SETTINGS']} ".encode() + sys.stdin.buffer.read()
    sys.stdout.buffer.write(reply)
