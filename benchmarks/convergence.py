"""A published method's score against its training time, under its paper's split.

Each run adds a row to the table RESULTS, and those that are in it already are skipped. The
reduced runs are the `standard` profile at several budgets. The `full` run can take hours.
"""

import argparse
from dataclasses import dataclass
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
from matplotlib.ticker import FormatStrFormatter
from timing import print_table

import stetho

REDUCED, BY_SNIPPET, FULL = "reduced", "reduced, split by snippet", "full"
COLOURS = {REDUCED: "#2a78d6", BY_SNIPPET: "#1f9d74", FULL: "#d9622b"}
TITLES = {
    "accuracy": "accuracy",
    "macro_f1": "macro F1",
    "balanced_accuracy": "balanced accuracy",
    "auroc": "AUROC",
}


@dataclass(frozen=True)
class Experiment:
    series: str
    name: str
    changes: dict[str, object]


@dataclass(frozen=True)
class Method:
    published: dict[str, float]
    """The two metrics to show, with the paper's figure for each."""
    split: dict[str, object]
    experiments: list[Experiment]


def network_budgets(series, steps, changes=None):
    return [
        Experiment(
            series,
            f"{count:,} steps",
            {"training.epochs": 4, "training.batches": count // 4} | (changes or {}),
        )
        for count in steps
    ]


METHODS = {
    "nmf-crnn": Method(
        {"accuracy": 0.961, "macro_f1": 0.941},
        {"protocol.holdout": 0.1, "protocol.repeats": 1},
        [
            *network_budgets(REDUCED, [100, 300, 1000, 2000, 8000]),
            *network_budgets(BY_SNIPPET, [300, 2000, 8000], {"protocol.paper_unit": "segment"}),
            Experiment(FULL, "the paper's width and schedule", {}),
        ],
    ),
    "ecapa-copd": Method(
        {"accuracy": 0.909, "auroc": 0.523},
        {"protocol.holdout": 0.15},
        [
            *network_budgets(REDUCED, [40, 160, 640, 2560]),
            Experiment(FULL, "512 channels, the paper's schedule", {"model.channels": 512}),
        ],
    ),
    "gwop-xgboost": Method(
        {"accuracy": 0.505, "macro_f1": 0.476},
        {"protocol.holdout": 0.2},
        [
            *(
                Experiment(REDUCED, f"{count:,} rounds", {"model.n_estimators": count})
                for count in (20, 60, 160, 480, 1440)
            ),
            Experiment(FULL, "the paper's XGBoost", {}),
        ],
    ),
}


def measure(recipe, experiment, data, jobs):
    method = METHODS[recipe]
    run = stetho.evaluate(
        recipe,
        data=data,
        protocol="paper",
        profile="full" if experiment.series == FULL else "standard",
        overrides=method.split | experiment.changes,
        jobs=jobs,
    )
    row = {"series": experiment.series, "run": experiment.name}
    row["cpu_minutes"] = run.results.cpu_seconds / 60
    for metric in method.published:
        estimate = run.metrics[metric]
        row |= {metric: estimate.value, f"{metric}_low": estimate.low}
        row[f"{metric}_high"] = estimate.high
    return row


def draw(results, published, path):
    """Bars are 95% intervals. The figure reads on light and dark pages."""
    grey = "#7d7d7d"
    texts = ["text.color", "axes.labelcolor", "axes.edgecolor", "xtick.color", "ytick.color"]
    plt.rcParams.update(dict.fromkeys(texts, grey) | {"svg.fonttype": "none"})
    figure, panels = plt.subplots(1, 2, figsize=(7.5, 3.2), sharey=True, layout="constrained")
    for panel, (metric, paper_score) in zip(panels, published.items(), strict=True):
        panel.axhline(paper_score, color=grey, linestyle=":", label="published")
        for series, runs in results.groupby("series", sort=False):
            colour = COLOURS[series]
            panel.plot(runs.cpu_minutes, runs[metric], "o-", color=colour, label=series)
            low, high = runs[f"{metric}_low"], runs[f"{metric}_high"]
            panel.vlines(runs.cpu_minutes, low, high, color=colour, alpha=0.5)
        panel.set(xscale="log", xlabel="CPU minutes")
        panel.xaxis.set_major_formatter(FormatStrFormatter("%g"))
        panel.set_title(TITLES[metric], loc="left")
        panel.spines[["top", "right"]].set_visible(False)
    figure.legend(
        *panel.get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False
    )
    figure.savefig(path, transparent=True, metadata={"Date": None})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recipe", choices=METHODS)
    parser.add_argument("results", type=Path, metavar="RESULTS")
    parser.add_argument("data", nargs="+")
    parser.add_argument("--series", choices=COLOURS, help="Measure only this series.")
    parser.add_argument("--jobs", type=int)
    parser.add_argument("--figure", type=Path)
    arguments = parser.parse_args()

    method, path = METHODS[arguments.recipe], arguments.results
    rows = pd.read_csv(path).to_dict("records") if path.exists() else []
    done = {(row["series"], row["run"]) for row in rows}
    for experiment in method.experiments:
        is_wanted = arguments.series in (None, experiment.series)
        if is_wanted and (experiment.series, experiment.name) not in done:
            rows.append(measure(arguments.recipe, experiment, arguments.data, arguments.jobs))
            pd.DataFrame(rows).to_csv(path, index=False)

    rows.sort(key=lambda row: (list(COLOURS).index(row["series"]), row["cpu_minutes"]))
    table = []
    for row in rows:
        scores = [
            f"{row[x]:.3f} ({row[f'{x}_low']:.3f} to {row[f'{x}_high']:.3f})"
            for x in method.published
        ]
        table.append([row["series"], row["run"], f"{row['cpu_minutes']:.1f}", *scores])
    print_table(["series", "run", "CPU minutes", *(TITLES[x] for x in method.published)], table)
    if arguments.figure:
        draw(pd.DataFrame(rows), method.published, arguments.figure)


if __name__ == "__main__":
    main()
