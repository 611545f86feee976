from silobuzz.nlp.protocols import Turn
from silobuzz.services.answers.replacement_cache import CachingChangeDetector


async def test_only_new_or_edited_pairs_are_scored():
    scored = []

    class LengthDetector:
        async def score_replacements(self, pairs):
            scored.extend(newer.text for _, newer in pairs)
            return [len(newer.text) for _, newer in pairs]

    detector = CachingChangeDetector(LengthDetector())
    for texts in (["a", "bb"], ["ccc", "bb", "a"]):
        pairs = [(Turn("older"), Turn(text)) for text in texts]
        assert await detector.score_replacements(pairs) == list(map(len, texts))
    assert scored == ["a", "bb", "ccc"]
