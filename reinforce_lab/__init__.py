"""What a learner may skip: everything around the algorithm in reinforce_with_baseline.py."""

import os
import signal
import sys
from pathlib import Path

SCRIPTS = ("reinforce_with_baseline", "render_cartpole_baseline")

# Loading torch takes seconds, and Ctrl-C in that time would print a long traceback. The scripts
# import this package first. Programs that merely import them keep Python's usual Ctrl-C.
if (
    Path(sys.argv[0]).stem.replace("-", "_") in SCRIPTS
    and signal.getsignal(signal.SIGINT) is signal.default_int_handler
):
    signal.signal(signal.SIGINT, lambda *_: os._exit(130))
