"""`python -m silobuzz`, which runs the agent unless it is given another command."""

import sys

from silobuzz.cli import main

main(sys.argv[1:] or ["run"], prog_name="silobuzz")
