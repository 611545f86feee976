"""Fits the linear models of `silobuzz/nlp/fitted.json`, and thresholds that favour precision."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence

import attrs
import numpy as np

from scripts.commitments.follow_ups import OTHER_OBJECTS
from scripts.commitments.journals import EncodedWorkspace
from scripts.training.workspaces import LabelledMessage, LabelledWorkspace
from silobuzz.domain.memory import Memory
from silobuzz.journal.tables.work_items import Role
from silobuzz.nlp.fitted import Features, LinearModel
from silobuzz.nlp.intent.owners import OwnerEvidence, list_candidates
from silobuzz.nlp.text.names import Roster
from silobuzz.nlp.text.terms import extract_content_words
from silobuzz.services.commitments.links import Link

_OWNER_THRESHOLD = 0.6
_PRECISION_MIN = 0.9
_THRESHOLDS = np.linspace(0.6, 0.85, 26)
"""Above these, too few examples remain to estimate a precision."""
_OUTSIDER_WEIGHT = 0.2
_FEATURE_COUNT_MIN = 3
_L2_PENALTY = 0.2
_NEWTON_STEP_COUNT = 15
_PARTY_FEATURES = ("is_by_owner", "is_by_requester", "names_owner")


@attrs.frozen
class Choice:
    """One example: `options`, of which the one at `correct_index` is right."""

    options: Sequence[Features]
    correct_index: int
    weight: float = 1


def fit_owner_model(
    workspaces: Sequence[EncodedWorkspace], unencoded: Sequence[LabelledWorkspace]
) -> LinearModel:
    choices = [choice for workspace in workspaces for choice in _list_owner_choices(workspace)]
    choices += [choice for workspace in unencoded for choice in _list_mention_choices(workspace)]
    return LinearModel(_fit_weights(choices), _OWNER_THRESHOLD)


def fit_handover_model(
    workspaces: Sequence[EncodedWorkspace], follow_ups: EncodedWorkspace
) -> LinearModel:
    """Its features depend on the stored owner model."""
    choices, written = _list_handover_choices(workspaces), _list_handover_choices([follow_ups])
    return _fit_link_model(choices + written, choices, _select_words(written, is_right=True))


def _list_handover_choices(workspaces: Sequence[EncodedWorkspace]) -> list[Choice]:
    choices = []
    for workspace in workspaces:
        items = workspace.action_items
        links = workspace.reader.list_handover_candidates(list(items))
        choices += _build_choices(links, items, workspace.get_handover)
    return choices


def fit_closing_models(
    workspaces: Sequence[EncodedWorkspace],
    with_blockers: Sequence[EncodedWorkspace],
    follow_ups: EncodedWorkspace,
) -> dict[str, LinearModel]:
    """Their features depend on the stored owner and handover models."""
    closings = _list_closing_choices(workspaces, Role.ACTION_ITEM)
    clearings = _list_closing_choices(with_blockers, Role.BLOCKER)
    written_closings, written_clearings = (
        _list_closing_choices([follow_ups], role) for role in (Role.ACTION_ITEM, Role.BLOCKER)
    )
    written = written_closings + written_clearings
    subjects = [*OTHER_OBJECTS, *(m.text for m in (*follow_ups.action_items, *follow_ups.blockers))]
    subject_words = {f"word:{word}" for text in subjects for word in extract_content_words(text)}
    words = _select_words(written, is_right=False) - subject_words
    # Few blockers are labelled, so the weights come from closings too. Anybody may clear one.
    anonymous = _omit_features(closings + clearings + written, _PARTY_FEATURES.__contains__)
    return {
        "closing": _fit_link_model(closings + written_closings, closings, words),
        "clearing": _fit_link_model(anonymous, clearings, words),
    }


def _list_closing_choices(workspaces: Sequence[EncodedWorkspace], role: Role) -> list[Choice]:
    choices = []
    for workspace in workspaces:
        items = workspace.blockers if role is Role.BLOCKER else workspace.action_items
        links = workspace.reader.list_closing_candidates(list(items), role)
        choices += _build_choices(links, items, workspace.get_closing)
    return choices


def _select_words(choices: Sequence[Choice], *, is_right: bool) -> set[str]:
    """Return the features that recur in the right options alone, or in the wrong ones alone."""
    counts = {True: Counter[str](), False: Counter[str]()}
    for choice in choices:
        for index, option in enumerate(choice.options):
            counts[index == choice.correct_index].update(option.keys())
    recurring = {name for name, count in counts[is_right].items() if count >= _FEATURE_COUNT_MIN}
    return recurring - counts[not is_right].keys() - {"word:ann", "word:bob"}


def _omit_features(choices: Sequence[Choice], is_omitted: Callable[[str], bool]) -> list[Choice]:
    return [
        attrs.evolve(
            c, options=[{k: v for k, v in o.items() if not is_omitted(k)} for o in c.options]
        )
        for c in choices
    ]


def _list_owner_choices(workspace: EncodedWorkspace) -> Iterator[Choice]:
    for item, message in workspace.action_items.items():
        evidence = workspace.reader.owners.build_evidence(item)
        variants = [(evidence, 1.0)]
        if message.owner != message.author:
            # Every labelled owner is a member. A real one may be a contractor or a customer.
            others = [m for m in evidence.mentions if message.owner not in m.users]
            variants.append((attrs.evolve(evidence, mentions=others), _OUTSIDER_WEIGHT))
        for variant, weight in variants:
            candidates = list_candidates(variant)
            indices = (i for i, c in enumerate(candidates) if message.owner in c.users)
            yield Choice([c.features for c in candidates], next(indices, 0), weight)


def _list_mention_choices(workspace: LabelledWorkspace) -> Iterator[Choice]:
    """The choice among several named people needs no labels, so the train split can teach it."""
    roster = Roster({message.author: message.author for message in workspace.messages})
    for message in workspace.messages:
        if message.owner not in (None, message.author):
            mentions = roster.find_mentions(message.text)
            evidence = OwnerEvidence(
                text=message.text, author=None, mentions=mentions, self_assigned=0
            )
            named = list_candidates(evidence)[1:]
            indices = [index for index, c in enumerate(named) if message.owner in c.users]
            if len(named) > 1 and indices:
                yield Choice([candidate.features for candidate in named], indices[0])


def _build_choices(
    links: Sequence[Link],
    messages: dict[Memory, LabelledMessage],
    get_expected: Callable[[LabelledMessage], Memory | None],
) -> Iterator[Choice]:
    """Yield, for each item, a choice among no link at all and each of its `links`."""
    for item, message in messages.items():
        if own := [link for link in links if link.item == item]:
            expected = get_expected(message)
            indices = (index for index, link in enumerate(own, 1) if link.later == expected)
            yield Choice([{}, *(link.features for link in own)], next(indices, 0))


def _fit_link_model(
    choices: Sequence[Choice], calibration: Sequence[Choice], words: Collection[str] = ()
) -> LinearModel:
    """Choose the lowest threshold that reaches `_PRECISION_MIN` on `calibration`."""
    choices = _omit_features(choices, lambda name: name.startswith("word:") and name not in words)
    model, outcomes = LinearModel(_fit_weights(choices), 0), []
    for choice in calibration:
        links = choice.options[1:]
        best_index = 1 + np.argmax(list(map(model.compute_score, links)))
        outcomes.append((model.compute_probability(links), best_index == choice.correct_index))
    for threshold in _THRESHOLDS:
        accepted = [is_right for probability, is_right in outcomes if probability >= threshold]
        if sum(accepted) >= _PRECISION_MIN * len(accepted):
            break
    return attrs.evolve(model, threshold=round(float(threshold), 2))


def _fit_weights(choices: Sequence[Choice]) -> dict[str, float]:
    """Fit a softmax over each choice's options, by Newton's method with an L2 penalty."""
    counts = Counter(name for choice in choices for option in choice.options for name in option)
    names = [name for name, count in counts.items() if count >= _FEATURE_COUNT_MIN]
    matrices = [
        np.array([[option.get(name, 0) for name in names] for option in choice.options], float)
        for choice in choices
    ]
    weights = np.zeros(len(names))
    for _ in range(_NEWTON_STEP_COUNT):
        gradient, hessian = _L2_PENALTY * weights, _L2_PENALTY * np.eye(len(names))
        for choice, matrix in zip(choices, matrices, strict=True):
            odds = np.exp(matrix @ weights)
            probabilities = odds / odds.sum()
            centered = matrix - probabilities @ matrix
            gradient -= choice.weight * centered[int(choice.correct_index)]
            hessian += choice.weight * (centered.T * probabilities) @ centered
        weights -= np.linalg.solve(hessian, gradient)
    return dict(zip(names, weights.round(3).tolist(), strict=True))
