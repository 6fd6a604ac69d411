"""`edapseg train` as a script, for python and torchrun."""

import sys

from edapseg_core.cli import main

if __name__ == "__main__":
    main(["train", *sys.argv[1:]])
