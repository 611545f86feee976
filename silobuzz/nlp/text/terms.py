"""Tokenizes text of any script into search terms."""

import functools
import re
import unicodedata
from collections.abc import Iterable

import Stemmer

_STOP_WORDS = frozenset(
    """
    a about above after again against all also am an and any anybody anyone anything are aren as at
    be because been before being below between both but by can cannot could couldn d did didn do
    does doesn doing don during each else ever for from further had hadn has hasn have haven having
    he her here hers herself him himself his how i if in into is isn it its itself just let ll m me
    might more most much must my myself no nor not of on once only onto or other our ours ourselves
    please re really s same shall she should shouldn so some somebody someone something such t
    than that the their theirs them themselves then there these they this those through to too
    until upon us ve very was wasn we were weren what when where whether which while who whom whose
    why will with would wouldn yet you your yours yourself yourselves
    а в где да для же за и из к как какая какои когда кто ли мы на не о по почему с у что это
    aux avec dans des du est et les nous ou pour pourquoi quand que quel quelle qui quoi sont une
    como cual cuando donde el las los por quien una onde quando quem uma
    das dem der ein eine fur ist sind und wann warum welche wer wie wir wo
    الى اين التي الذي ان او على عن في كم كيف لماذا ما ماذا متى مع من هذا هذه هل هو هي
    איזה איך איפה אם את האם הוא היא זה כמה למה מה מי מתי עם על של
    """.split()  # noqa: SIM905
)

# Irregular forms, which the stemmer cannot reduce to their base form.
_IRREGULAR = {
    form: forms.split("/")[0]
    for forms in """
    become/became begin/began/begun break/broke/broken bring/brought build/built buy/bought
    catch/caught child/children choose/chose/chosen come/came decide/decision/decisions
    draw/drew/drawn drive/drove/driven eat/ate/eaten fall/fell/fallen feel/felt find/found
    fly/flew/flown forget/forgot/forgotten freeze/froze/frozen get/got/gotten give/gave/given
    go/goes/went/gone grow/grew/grown hear/heard hold/held keep/kept know/knew/known lead/led
    leave/left lose/lost make/made mean/meant meet/met pay/paid run/ran say/said see/saw/seen
    sell/sold send/sent sing/sang/sung speak/spoke/spoken spend/spent take/took/taken teach/taught
    tell/told think/thought throw/threw/thrown wear/wore/worn win/won write/wrote/written
    """.split()  # noqa: SIM905
    for form in forms.split("/")
}

# Thai, Lao, Myanmar, Khmer, kana, Han and Hangul: spaces, if any, do not set their words apart.
_UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3041-\u30fa\u30fc-\u30ff\u3400-\u9fff\uac00-\ud7af"
    "\U00020000-\U0003134f"
)
_INDIC = "\u0900-\u0963\u0966-\u0dff"  # Their vowel signs are not letters to `\w`.
_ACCENT = re.compile("[\u0300-\u036f\u0591-\u05bd\u05bf-\u05c7\u0640\u064b-\u065f\u0670]")
_RUN = re.compile(rf"([{_UNSPACED}]+)|((?:[^\W_{_UNSPACED}]|[{_INDIC}])+)")
_HAN = re.compile("[\u3400-\u9fff\U00020000-\U0003134f]")
_HIRAGANA = re.compile("[\u3041-\u309f]+")
_PLAIN_LETTERS = {"ø": "o", "ł": "l", "đ": "d", "ı": "i", "æ": "ae", "œ": "oe"}
_PLAIN_LETTERS |= {chr(zero + n): str(n) for zero in (0x660, 0x6F0, 0x966) for n in range(10)}
# A flag, or one pictograph without its skin tone or variation selector.
_EMOJI = re.compile(
    "[\U0001f1e6-\U0001f1ff]{2}|[\u231a-\u23ff\u2600-\u27bf\u2b05-\u2b55"
    "\U0001f170-\U0001f1e5\U0001f200-\U0001f3fa\U0001f400-\U0001faff]"
)
_STROKED_LETTER = re.compile(f"[{''.join(_PLAIN_LETTERS)}]")
_ASCII_BREAKS = bytes(code if chr(code).isalnum() else ord(" ") for code in range(256))
WORD_CHARACTERS_MAX = 64
# Terms that hold punctuation: C++, C#, v2.10.3, 10.0.4.17. The prefilter is much cheaper.
_SYMBOL = re.compile(
    r"(?<![a-z0-9])([a-z](?:\+\+|#)(?![a-z])|v?[0-9]{1,9}(?:\.[0-9]{1,9}){1,4}[a-z]{0,9})"
)
_SYMBOL_PREFILTER = re.compile(r"[.+#](?:(?<=[0-9]\.)[0-9]|(?<!\.))")

_ENGLISH = Stemmer.Stemmer("english", 0)
_RUSSIAN = Stemmer.Stemmer("russian", 0)


def extract_terms(text: str) -> list[str]:
    """Return the folded and stemmed content words of `text`, in order and with duplicates."""
    return [stem_word(word) for word in extract_content_words(text)]


def extract_content_words(text: str) -> list[str]:
    """Return the words of `text` except stop words. C# and 10.0.4.17 are single words."""
    if not _SYMBOL_PREFILTER.search(text):
        return _split_without_stop_words(text)
    return [
        word
        for index, part in enumerate(_SYMBOL.split(fold_text(text)))
        for word in ([part.removeprefix("v")] if index % 2 else _split_without_stop_words(part))
    ]


def extract_emoji(text: str) -> list[str]:
    return [] if text.isascii() else _EMOJI.findall(text)


def get_broader_versions(word: str) -> list[str]:
    """Return the version prefixes of `word`: "2.10.3" gives "v2", "2" and "2.10"."""
    parts = word.split(".")
    return [f"v{parts[0]}", *(".".join(parts[:count]) for count in range(1, len(parts)))]


def split_words(text: str) -> list[str]:
    """Return the words of `text` without case or accents. Unspaced scripts give bigrams."""
    folded = fold_text(text).replace("won't", "will not")
    if folded.isascii():
        words = folded.encode().translate(_ASCII_BREAKS).decode().split()
    else:
        runs = _RUN.findall(folded)
        words = [
            word
            for run, spaced in runs
            for word in (_split_unspaced_run(run) if run else (spaced,))
        ]
    if max(map(len, words), default=0) <= WORD_CHARACTERS_MAX:
        return words
    return [word[:WORD_CHARACTERS_MAX] for word in words]


def fold_text(text: str) -> str:
    if text.isascii():
        return text.lower()
    unaccented = _ACCENT.sub("", unicodedata.normalize("NFKD", text).casefold()).replace("’", "'")
    return unicodedata.normalize(
        "NFC", _STROKED_LETTER.sub(lambda m: _PLAIN_LETTERS[m[0]], unaccented)
    )


@functools.lru_cache(maxsize=1 << 12)
def stem_word(word: str) -> str:
    stemmer = _RUSSIAN if "а" <= word[0] <= "я" else _ENGLISH
    return str(stemmer.stemWord(_IRREGULAR.get(word, word)))


def stem_words(words: Iterable[str]) -> list[str]:
    """Return `stem_word` of each of `words`, without evicting its cached results."""
    return list(map(stem_word.__wrapped__, words))


def _split_without_stop_words(text: str) -> list[str]:
    return [word for word in split_words(text) if word not in _STOP_WORDS]


def _split_unspaced_run(run: str) -> list[str]:
    """Return the bigrams and Han characters of `run`, omitting Hiragana (mostly grammar)."""
    pairs = [run[index : index + 2] for index in range(len(run) - 1)]
    content_terms = [pair for pair in pairs if not _HIRAGANA.search(pair)] + _HAN.findall(run)
    return content_terms or pairs or [run]
