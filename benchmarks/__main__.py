"""Starts a command in a process whose allocator treats all rivals alike."""

import os
import sys

# glibc's thread cache pins the scraps around an aligned block, which then no longer fits the same
# request. A rival's results would take turns on 1 to 8 buffers by chance, which moves its time by
# up to 40%.
_ONE_BUFFER = "glibc.malloc.tcache_count=0"

if __name__ == "__main__":
    if sys.argv[1:2] in (["rows"], ["sweep"]) and os.environ.get("GLIBC_TUNABLES") != _ONE_BUFFER:
        os.execve(sys.executable, sys.orig_argv, os.environ | {"GLIBC_TUNABLES": _ONE_BUFFER})
    # Only now, since OpenMP may bind this thread to one core as it loads, and exec would keep that.
    from benchmarks.commands import main

    sys.exit(main())
