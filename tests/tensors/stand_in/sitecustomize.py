"""Puts the kit's stage for tensors on the stand-in."""

import sys
from pathlib import Path

for word in sys.orig_argv:
    if word.endswith("tensors_stage.py"):
        sys.path.insert(0, str(Path(word).parents[2] / "python"))
        import torch_on_stand_in

        torch_on_stand_in.install()
