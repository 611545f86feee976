from silobuzz.common.memoization import memoize_by_digest


def test_evicts_the_least_recently_used_result():
    computed = []

    @memoize_by_digest(2)
    def count_characters(text):
        computed.append(text)
        return len(text)

    texts = ["a", "bb", "a", "ccc", "a", "bb"]
    assert list(map(count_characters, texts)) == list(map(len, texts))
    assert computed == ["a", "bb", "ccc", "bb"]
