"""Fits and scores the topic models on the labelled workspaces. See docs/evaluation.md."""

import collections
import statistics

import click

from scripts.topics.corpus import load_encoded_workspaces
from scripts.topics.fitting import fit_models
from scripts.topics.merge_scoring import score_merges
from scripts.topics.scoring import score_entities, score_groups, score_lookups


@click.group(help=__doc__)
def main() -> None:
    pass


@main.command("fit")
def write_weights() -> None:
    """Fit the models to the current encoder, and overwrite weights.json."""
    fit_models()


@main.command("score")
@click.option("--split", type=click.Choice(["validation", "test"]), default="validation")
def print_scores(split: str) -> None:
    """Print the mean of each metric, and the number of its values."""
    values = collections.defaultdict(list)
    for workspace in load_encoded_workspaces(split):
        for scorer in (score_groups, score_merges, score_lookups):
            for name, value in scorer(workspace):
                values[name].append(value)
    for name, value in score_entities(load_encoded_workspaces("ranker", "validation")):
        values[name].append(value)
    for name, found in sorted(values.items()):
        click.echo(f"{name:<44}{statistics.fmean(found):.2f}  (n = {len(found)})")


if __name__ == "__main__":
    main()
