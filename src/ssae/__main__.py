"""`python -m ssae`, which is also how `torchrun` and `accelerate launch` start it."""

import sys

from ssae.cli.main import main

sys.exit(main())
