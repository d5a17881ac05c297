"""`python -m structhash`."""

import sys

from structhash.cli import main

sys.exit(main())
