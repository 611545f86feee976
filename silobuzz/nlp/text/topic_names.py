"""Matches topic names, and folds admins' rules into sets of equivalent names."""

from collections.abc import Iterable, Set
from typing import Self

import attrs

from silobuzz.domain.topics import RuleAction
from silobuzz.nlp.text.words import Word, build_key, parse_words

_ARTICLES = ("the", "a", "an", "our")


@attrs.frozen
class TopicName:
    """Two names are equal if they differ only in case, spacing, hyphens or inflection."""

    key: str = attrs.field(repr=False)
    text: str = attrs.field(eq=False, repr=False)
    words: tuple[Word, ...] = attrs.field(eq=False)
    """The content words. Empty if only the whole `key` identifies it, as in "on call"."""

    @classmethod
    def from_text(cls, text: str) -> Self:
        words = parse_words(text)
        if len(words) > 1 and words[0].text.lower() in _ARTICLES:
            words = words[1:]
        content = tuple(word for word in words if word.is_content)
        is_fixed_phrase = len(words) == 2 and len(content) == 1
        key = build_key(" ".join(word.text for word in words))
        return cls(key, " ".join(text.split()), () if is_fixed_phrase else content)

    @property
    def is_specific(self) -> bool:
        """False if it has only stop words, such as "the", but not for "IT"."""
        return any(word.is_content or word.text.isupper() for word in parse_words(self.text))

    def is_mentioned(self, keys: Set[str]) -> bool:
        """Return whether `keys`, from `collect_keys`, have the whole name or all of its words."""
        return self.key in keys or (bool(self.words) and all(w.key in keys for w in self.words))


@attrs.define
class NameRules:
    """The state after a sequence of rules. A later rule overrules an earlier one."""

    _groups: dict[TopicName, list[TopicName]] = attrs.Factory(dict)
    """For each name in a rule, its equivalents. The first of them is displayed."""
    _splits: list[tuple[TopicName, TopicName]] = attrs.Factory(list)

    def apply_rule(self, action: RuleAction, name_text: str, target_text: str) -> None:
        name, target = map(TopicName.from_text, (name_text, target_text))
        if action is RuleAction.SPLIT:
            if target in (group := self.get_equivalents(name)):
                self._add_group([other for other in group if other != name])
                self._add_group([name])
            else:
                self._add_group(group)
            self._splits.append((name, target))
            return
        first = [target] if action is RuleAction.RENAME else []
        group = [*first, *self.get_equivalents(target), *self.get_equivalents(name)]
        self._add_group(group)
        self._splits = [pair for pair in self._splits if not set(pair) <= set(group)]

    def get_equivalents(self, name: TopicName) -> list[TopicName]:
        """Return the names of the topic of `name`, starting with the one to display."""
        return self._groups.get(name, [name])

    def list_groups(self) -> list[list[TopicName]]:
        """Return each set of equivalent names that a rule has produced."""
        return list({group[0]: group for group in self._groups.values()}.values())

    def list_splits(self) -> list[tuple[list[TopicName], list[TopicName]]]:
        """Return the names of each part, and those of the topic that it was split from."""
        return [(self.get_equivalents(a), self.get_equivalents(b)) for a, b in self._splits]

    def are_separated(self, first: TopicName, second: TopicName) -> bool:
        return any(
            (first in part and second in whole) or (second in part and first in whole)
            for part, whole in self.list_splits()
        )

    def _add_group(self, names: Iterable[TopicName]) -> None:
        group = list(dict.fromkeys(names))
        self._groups |= dict.fromkeys(group, group)


def is_any_mentioned(names: Iterable[TopicName], keys: Set[str]) -> bool:
    return any(name.is_mentioned(keys) for name in names)
