import sys

from pqtestbed.cli import main

sys.exit(main())
