"""python -m tests.faults: the full fault run. It prints what it counted, or the guarantee that was broken."""

import argparse
import json
import sys

import uvloop

from tests.faults.deployment import Deployment
from tests.faults.fault_run import CLUSTER, EVERY_FAULT, FaultRun

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--faults", type=int, default=100)
parser.add_argument("--runs", type=int, default=100_000)
parser.add_argument("--seed", type=int, default=1)
options = parser.parse_args()


async def main():
    async with Deployment(*CLUSTER, nats_nodes=3, claim_timeout=15) as deployment:
        run = FaultRun(deployment, options.seed, longest_fault=3, say=lambda text: print(text, file=sys.stderr))
        print(json.dumps(await run.play(EVERY_FAULT, options.faults, options.runs, seconds_each=2.8)))


uvloop.run(main())
