"""python -m benchmarks.methods SET...: prints a table per data set, from one thread."""

import argparse
import sys
import tempfile
from pathlib import Path

from threadpoolctl import threadpool_limits

from benchmarks.methods.compare import METHODS, compare
from benchmarks.methods.sets import load
from benchmarks.methods.table import table
from linkstream.evaluation.splits import Sizes
from linkstream.schemas.errors import LinkstreamError


def main(words: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.methods", description="Published methods beside linkstream.")
    parser.add_argument("sets", nargs="+", type=Path, metavar="SET", help="a data set's folder")
    parser.add_argument("--only", action="append", choices=METHODS, metavar="METHOD", help="may be repeated")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keeps models and scores, and reuses those there")
    parser.add_argument("--links", type=int, default=500, help="the most new links to rank")
    parser.add_argument("--resamples", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args(words)
    with tempfile.TemporaryDirectory() as scratch, threadpool_limits(1):
        for folder in given.sets:
            data = load(folder, Sizes(links=given.links), given.seed)
            comparison = compare(
                data, given.only or METHODS, (given.keep or Path(scratch)) / folder.name, given.resamples
            )
            print(f"## {folder.name}\n\n{table(comparison)}\n", flush=True)


if __name__ == "__main__":
    try:
        main()
    except LinkstreamError as error:
        sys.exit(f"error: {error}")
