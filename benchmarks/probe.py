"""The embedded model's attention curve. `python -m benchmarks.probe [LENGTH ...]`."""

import sys
from itertools import groupby
from pathlib import Path
from tempfile import TemporaryDirectory

import context_lab as cl


def main(lengths):
    with TemporaryDirectory() as directory:
        result = cl.probe(lengths=lengths, lab=cl.Lab(Path(directory) / "lab.duckdb"))
    print("| Tokens |", " | ".join(f"depth {depth:g}" for depth in result.depths), "|")
    print("|---" * (len(result.depths) + 1) + "|")
    for length, row in groupby(result.cells, lambda cell: cell.length):
        cells = (
            f"{cell.found} of {cell.trials} ({cell.low:.0%} to {cell.high:.0%})" for cell in row
        )
        print(f"| {length:,} |", " | ".join(cells), "|")
    print(f"\nShape: {result.shape}. {result.spent}.")


if __name__ == "__main__":
    main([int(length) for length in sys.argv[1:]] or [1000, 3000, 6000])
