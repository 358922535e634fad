"""A build backend that is Hatchling's, run at the root of the repository."""

import os
from pathlib import Path

from hatchling.build import *  # noqa: F403

os.chdir(Path(__file__).resolve().parents[2])
