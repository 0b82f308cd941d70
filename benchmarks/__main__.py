"""python -m benchmarks [NAME...]"""

import argparse
import logging
import os
from pathlib import Path
from tempfile import TemporaryDirectory

from linkstream.cli.allocators import keep_freed_memory

os.environ["POLARS_MAX_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"  # figures are per core
keep_freed_memory()  # as every command does

from benchmarks import commands, latency, limits, offline, throughput
from benchmarks.workloads import SETS, Bench
from linkstream.streams import broker

PROMPT_CLEANING = {"log.segment.delete.delay.ms": 0, "log.cleaner.backoff.ms": 2000}
BENCHMARKS = [
    *(throughput.throughput, throughput.scale_out, latency.latency),
    *(limits.hub, limits.memory, limits.disk, limits.recovery),
    *(offline.backfill, offline.refresh, commands.commands, commands.sparse),
]

by_name = {benchmark.__name__: benchmark for benchmark in BENCHMARKS}
parser = argparse.ArgumentParser(prog="python -m benchmarks")
parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(by_name)}; by default all")
parser.add_argument("--events", type=int, default=10_000_000, help="in the large sets")
parser.add_argument("--repeats", type=int, default=3)
parser.add_argument("--real", metavar="RELATION=PATH", help="a small real set")
parser.add_argument("--sets", nargs="+", choices=SETS, default=SETS)
arguments = parser.parse_args()
if unknown := set(arguments.names) - set(by_name):
    parser.error(f"no benchmark is called {', '.join(unknown)}")

logging.getLogger("aiokafka").setLevel(logging.CRITICAL)  # it logs every retry on a new topic
sets, port = [name for name in arguments.sets if arguments.real or name != "real"], broker.free_port()
with TemporaryDirectory() as folder, broker.running(port, Path(folder, "kafka"), PROMPT_CLEANING):
    bench = Bench(f"127.0.0.1:{port}", Path(folder), arguments.events, arguments.repeats, arguments.real, sets)
    for name in arguments.names or by_name:
        print(f"\n{name}", flush=True)
        by_name[name](bench)
