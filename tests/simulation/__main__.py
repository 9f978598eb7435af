"""python -m tests.simulation --seeds 10000, or --first 42 --seeds 1 --trace to see one seed step by step."""

import argparse
import sys
import time
from collections import Counter

from tests.simulation.scenarios import SCENARIOS
from tests.simulation.world import simulate

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--seeds", type=int, default=1000)
parser.add_argument("--first", type=int, default=0)
parser.add_argument("--trace", action="store_true")
by_name = {scenario.__name__.lower(): scenario for scenario in SCENARIOS}
parser.add_argument("--scenarios", nargs="+", choices=by_name, help="play these in every seed")
options = parser.parse_args()
scenarios = options.scenarios and tuple(by_name[name] for name in options.scenarios)

failed, seen = 0, Counter()
for done, seed in enumerate(range(options.first, options.first + options.seeds), 1):
    outcome = simulate(seed, scenarios)
    seen += outcome.seen
    if options.trace:
        print(*outcome.trace, sep="\n")
    if outcome.violations:
        failed += 1
        print(f"seed {seed}:", *outcome.violations[:3], sep="\n  ", flush=True)
    if done % 100 == 0 or done == options.seeds:
        print(f"{done} seeds, {failed} failed, {time.process_time():.0f} s of CPU", file=sys.stderr, flush=True)
print(dict(sorted(seen.items())))
sys.exit(bool(failed))
