"""Runs the engines one after another and prints a Markdown table. Other options go to each engine's script."""

import argparse
import json
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent
BASELINE = "restate"
# Heading, workload, field, and whether more is better, or None for a figure that is not compared.
MEASURES = [
    ("W1 chain, steps/s", "W1", "steps_per_s", True),
    ("W1 CPU s per 1,000 steps", "W1", "cpu_s_per_1k_steps", False),
    ("W2 HTTP chain, steps/s", "W2", "steps_per_s", True),
    ("W3 fan-out, flows/s", "W3", "flows_per_s", True),
    ("W4 latency p50, ms", "W4", "p50_ms", False),
    ("W4 latency p99, ms", "W4", "p99_ms", False),
    ("W5 resumes/s", "W5", "resumes_per_s", True),
    ("W5 idle memory (PSS), MB", "W5", "idle_pss_mb", False),
    ("W6 resumes by message/s", "W6", "resumes_per_s", True),
    ("W6 the same, sent by NATS", "W6", "nats_resumes_per_s", True),
    ("W6 server's growth while they wait, MB", "W6", "server_growth_mb", None),
    ("K flows that survive, of 20", "K", "survived", True),
]


def measure(peer, workload, python, options):
    """One engine's result for one workload, or None if it failed."""
    name, _, mode = peer.partition(":")
    command = [sys.executable if name == "batonflow" else python, HERE / f"bench_{name}.py", workload, *options]
    print(f"{peer} {workload}", file=sys.stderr)
    done = subprocess.run([*command, "--mode", mode] if mode else command, stdout=subprocess.PIPE, text=True)
    return json.loads(done.stdout) if done.returncode == 0 else None


def figure(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def cell(result, baseline, field, more_is_better):
    if result is None:
        return "failed"
    value = result[field]
    text = figure(value)
    if more_is_better is None or baseline is None or baseline is result or not value or not baseline[field]:
        return text
    return f"{text} ({value / baseline[field] if more_is_better else baseline[field] / value:.2f}x)"


def table(results, peers):
    rows = [["", *peers]]
    for heading, workload, *how in MEASURES:
        if by_peer := results.get(workload):
            rows.append([heading, *(cell(by_peer[peer], by_peer.get(BASELINE), *how) for peer in peers)])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    return "\n".join("| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--peers", nargs="+", required=True, metavar="NAME[:MODE]")
    parser.add_argument("--workloads", nargs="+", required=True, choices=sorted({row[1] for row in MEASURES}))
    parser.add_argument("--peers-python", required=True, help="the Python that has the other engines installed")
    parser.add_argument("--output", type=Path, default=Path("build/bench.json"), help="where every repeat is kept")
    args, options = parser.parse_known_args()
    names = sorted(script.stem.removeprefix("bench_") for script in HERE.glob("bench_*.py"))
    for peer in args.peers:
        if peer.partition(":")[0] not in names:
            parser.error(f"unknown peer {peer}; choose from {', '.join(names)}")

    # Workload by workload, so that the figures in one ratio are taken close together.
    results = {
        workload: {peer: measure(peer, workload, args.peers_python, options) for peer in args.peers}
        for workload in args.workloads
    }
    args.output.parent.mkdir(parents=True, exist_ok=True)
    args.output.write_text(json.dumps(results, indent=1))
    print(table(results, args.peers))
    if BASELINE in args.peers and len(args.peers) > 1:
        print("\nIn brackets: how many times better than Restate in this run.")
    print(f"Every repeat is in {args.output}.")
    return 0 if all(result for by_peer in results.values() for result in by_peer.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
