"""Fits the brain-age model to the output of `sulcus run`, and writes it with its card.

    sulcus run COHORT_DIR --out RESULTS_DIR
    python train.py RESULTS_DIR COHORT_DIR/participants.tsv

Needs numpy and onnx. The table has participant_id, file, age and site.
"""

import argparse
import csv
import json
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

Floats = NDArray[np.float64]
Labels = NDArray[np.str_]

HERE = Path(__file__).parent
FOLDS = 5
PENALTIES = np.logspace(0, 3, 13)
RESAMPLES = 2000

CARD = """\
## Method
Ridge regression of age on {regions} regional volumes, each as a share of the intracranial volume. The penalty is \
chosen by cross-validation inside the training data. The gap is measured from the usual estimate at the person's \
age, and is called unusual beyond two standard deviations ({limit:.1f} years).

## Data
{scans} scans of {people} adults aged {youngest:.0f} to {oldest:.0f}, from IXI (brain-development.org, CC BY-SA 3.0) \
and OpenNeuro ds002748 (CC0). Most of the latter have depression. The model is under CC BY-SA 3.0.

## Performance
| Held out | Scans | Mean absolute error in years (95% interval) | Guessing the mean age |
|---|---|---|---|
{rows}

## Limits
An example of a plugin. Most regional volumes depend on the scan's resolution, so expect the error of a site held out. \
It has seen few people over 75, and was never tested against disease. For research use, not a medical device.
"""


def ridge(x: Floats, age: Floats, penalty: float) -> tuple[Floats, float]:
    mean, spread = x.mean(axis=0), x.std(axis=0)
    z = (x - mean) / spread
    weights = np.linalg.solve(z.T @ z + penalty * np.eye(z.shape[1]), z.T @ (age - age.mean())) / spread
    return weights, float(age.mean() - mean @ weights)


def folds_by_person(people: Labels) -> Labels:
    names, person = np.unique(people, return_inverse=True)
    return (np.random.default_rng(1).permutation(len(names)) % FOLDS)[person].astype(np.str_)


def best_penalty(x: Floats, age: Floats, people: Labels) -> float:
    folds = folds_by_person(people)
    errors = [np.abs(held_out(x, age, people, folds, penalty)[0] - age).mean() for penalty in PENALTIES]
    return float(PENALTIES[np.argmin(errors)])


def held_out(x: Floats, age: Floats, people: Labels, groups: Labels, penalty: float = 0) -> tuple[Floats, Floats]:
    """Each group's estimates, and the mean age, from the other people. Without a penalty, the best is chosen."""
    estimates, guesses = np.zeros_like(age), np.zeros_like(age)
    for group in np.unique(groups):
        test = groups == group
        train = ~np.isin(people, people[test])
        weights, bias = ridge(x[train], age[train], penalty or best_penalty(x[train], age[train], people[train]))
        estimates[test], guesses[test] = x[test] @ weights + bias, age[train].mean()
    return estimates, guesses


def card_row(name: str, estimates: Floats, guesses: Floats, age: Floats, people: Labels) -> str:
    errors = np.array([np.abs(estimates - age)[people == person].mean() for person in np.unique(people)])
    means = np.random.default_rng(1).choice(errors, (RESAMPLES, len(errors))).mean(axis=1)
    low, high = np.percentile(means, [2.5, 97.5])
    return (
        f"| {name} | {len(age)} | {errors.mean():.1f} ({low:.1f} to {high:.1f}) | {np.abs(guesses - age).mean():.1f} |"
    )


def write_onnx(weights: Floats, bias: float) -> None:
    graph = helper.make_graph(
        [helper.make_node("Gemm", ["shares", "weights", "bias"], ["years"])],
        "brain-age",
        [helper.make_tensor_value_info("shares", TensorProto.FLOAT, [1, len(weights)])],
        [helper.make_tensor_value_info("years", TensorProto.FLOAT, [1, 1])],
        [
            numpy_helper.from_array(weights.astype(np.float32)[:, None], "weights"),
            numpy_helper.from_array(np.array([bias], dtype=np.float32), "bias"),
        ],
    )
    onnx.save(helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)]), HERE / "ridge.onnx")


def main() -> None:
    parser = argparse.ArgumentParser(description="Fits the brain-age model.")
    parser.add_argument("results", type=Path)
    parser.add_argument("participants", type=Path)
    arguments = parser.parse_args()

    results: dict[tuple[str, ...], Any] = {}
    for path in arguments.results.glob("[!.]*/result.json"):
        result = json.loads(path.read_text())
        if result["status"] == "done":
            results[Path(result["source"]["path"]).parts[-2:]] = result
    with arguments.participants.open(newline="") as table:
        rows = [row for row in csv.DictReader(table, delimiter="\t") if Path(row["file"]).parts[-2:] in results]
    scans = [results[Path(row["file"]).parts[-2:]] for row in rows]
    regions = sorted(scans[0]["regions"])
    x = np.array([[scan["regions"][name]["ml"] / scan["volumes_ml"]["tiv"] for name in regions] for scan in scans])
    age = np.array([float(row["age"]) for row in rows])
    people, sites = (np.array([row[column] for row in rows]) for column in ("participant_id", "site"))

    estimates, guesses = held_out(x, age, people, folds_by_person(people))
    card_rows = [card_row(f"{FOLDS} folds by person", estimates, guesses, age, people)]
    site_estimates, site_guesses = held_out(x, age, people, sites)
    for site in np.unique(sites):
        at = sites == site
        card_rows.append(card_row(f"Site {site}", site_estimates[at], site_guesses[at], age[at], people[at]))
    slope, intercept = np.polyfit(age, estimates, 1)
    spread = np.std(estimates - (intercept + slope * age))

    write_onnx(*ridge(x, age, best_penalty(x, age, people)))
    (HERE / "regions.txt").write_text("".join(f"{name}\n" for name in regions))
    (HERE / "expected.txt").write_text(f"{intercept:.3f} {slope:.4f} {spread:.3f}\n")
    counts = {"regions": len(regions), "scans": len(age), "people": len(set(people))}
    card = CARD.format(**counts, youngest=age.min(), oldest=age.max(), limit=2 * spread, rows="\n".join(card_rows))
    (HERE / "card.md").write_text(card)
    print(card)


if __name__ == "__main__":
    main()
