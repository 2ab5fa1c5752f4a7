"""Usage: read.py FILE. Prints the time of pandas.read_csv and the process's peak memory as JSON."""
import json
import resource
import sys
import time

import pandas

start = time.perf_counter()
table = pandas.read_csv(sys.argv[1])
seconds = time.perf_counter() - start
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
print(json.dumps({"rows": len(table), "seconds": seconds, "peakBytes": peak}))
