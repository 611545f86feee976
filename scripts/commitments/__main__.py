"""Fits and scores owners, closings and handovers on labelled chat. See docs/evaluation.md."""

import json

import attrs
import click

from scripts.commitments.fitting import fit_closing_models, fit_handover_model, fit_owner_model
from scripts.commitments.follow_ups import build_follow_up_workspace
from scripts.commitments.journals import open_workspace
from scripts.commitments.scoring import score_workspaces
from scripts.training.workspaces import load_workspaces
from silobuzz.nlp.fitted import WEIGHTS_PATH, LinearModel, load_model

# The encoder was not trained on these, so its labels are as uncertain there as in a new workspace.
_FITTING_SPLITS = ("validation", "ranker")


@click.group()
def main() -> None:
    pass


@main.command("fit")
def write_weights() -> None:
    """Fit the weights and thresholds. Run it whenever the encoder changes."""
    workspaces = [w for w in load_workspaces() if w.split != "test" and w.has_kinds]
    held_out = [open_workspace(w) for w in workspaces if w.split in _FITTING_SPLITS]
    with_blockers = [open_workspace(w) for w in workspaces if any(m.is_blocked for m in w.messages)]
    follow_ups = open_workspace(build_follow_up_workspace())
    models = {"owner": fit_owner_model(held_out, [w for w in workspaces if w.split == "train"])}
    _write_models(models)
    models["handover"] = fit_handover_model(held_out, follow_ups)
    _write_models(models)
    _write_models(models | fit_closing_models(held_out, with_blockers, follow_ups))


def _write_models(models: dict[str, LinearModel]) -> None:
    WEIGHTS_PATH.write_text(json.dumps(models, indent=2, default=attrs.asdict) + "\n")
    load_model.cache_clear()


@main.command("score")
@click.argument("splits", nargs=-1, required=True)
@click.option("--errors", is_flag=True, help="Print each wrong result.")
def print_scores(splits: tuple[str, ...], errors: bool) -> None:
    """Score the workspaces of SPLITS, such as `test`."""
    selected = [open_workspace(w) for w in load_workspaces() if w.split in splits and w.has_kinds]
    if not selected:
        raise click.BadParameter(f"no workspace is in the splits {splits}")
    for line in score_workspaces(selected, prints_errors=errors):
        click.echo(line)


main()
