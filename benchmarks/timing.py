"""What the benchmarks share."""

import timeit


def best_of(function, repeats):
    """The shortest of several runs, in seconds."""
    return min(timeit.repeat(function, number=1, repeat=repeats))


def print_table(header, rows):
    for row in header, ["---"] * len(header), *rows:
        print("|", " | ".join(row), "|")
    print()
