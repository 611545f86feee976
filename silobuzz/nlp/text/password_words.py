"""Classifies a plain word where a password may be: "tiger" is one, and "required" is not.

Any word can be a password, so the lists name the exceptions, and an unknown word is masked.
"""

import re

from silobuzz.nlp.text.terms import extract_content_words

PASSWORD_MANAGER = (
    r"1password|bitwarden|vaultwarden|lastpass|keepass(?:xc?)?|dashlane|keychain|passbolt"
)
SPELLING_REMARK = (
    r"(?:(?:all|in|with\ an?|no)\ ){0,2}"
    r"(?:(?:lower|upper)[ -]?case|caps|capitals?|one\ word|spaces)\b"
)
"""Follows a password, as in "tiger, all lowercase"."""

# A suffix alone is not enough: "spring", "butterfly" and "marble" are nouns.
_DESCRIPTION = re.compile(
    rf"""\w{{0,20}}[aeiouy]\w{{0,20}}(?<!e)ed | \w{{3,}}(?:[ai]ble|less|ous|ful)
    | (?:un|re)?(?:work|miss|chang|expir|rotat|fail|com|pend|leak|show|sync|s?sett|load|match|updat
        |break|process|print|appear|follow|go|noth|someth|anyth|everyth|check|look|ask|send|search
        |try|wait|guess|think|annoy|confus|embarrass|amaz|bor|frustrat|infuriat|interest|shock
        |terrify|worry|exhaust|depress|mislead|disgust|appall|irritat|insult|ongo|outstand)ing
    | \w{{3,}}(?:al|ous|ful|ite|ent|ab|ib|ed)ly | (?:dai|week|month|quarter|year|hour|on|ug|sil)ly
    | (?:real|exact|like|sad|honest|short|most|part|near|bare|hard)ly
    | kept|sent|written|given|shown|(?:un)?known|chosen|taken|forgotten|hidden|stolen|broken|frozen
    | (?:un|re)?set|lost|gone|stuck|found|left|read|done|agreed|guaranteed
    | wrong|right|(?:in)?correct|(?:in)?valid|weak(?:er)?|strong(?:er)?|strict|long(?:er)?
    | short(?:er)?|bad|worse|good|better|great|fine|ok|okay|empty|blank|old|new|same|different
    | optional|mandatory|compulsory|obligatory|(?:un)?necessary|(?:in)?secure|(?:un)?safe|unique
    | (?:case-)?(?:in)?sensitive|secret|private|public|personal|confidential|stale|(?:over)?due
    | eas(?:y|ier)|hard(?:er)?|simple|complex|difficult|tricky|weird|odd|funny|stupid|dumb|insane
    | crazy|garbage|rubbish|trash|crap|nonsense|random|temporary|permanent|important|critical
    | (?:ir)?relevant|(?:in)?sufficient|identical|similar|separate|common|(?:in)?active|current|live
    | dead|back|ready|enough|clear|present|absent|obsolete|numeric|alphanumeric|(?:lower|upper)case
    | here|there|(?:any|no|some|every|else)where|above|below|inside|outside|underneath|upstairs
    | downstairs|online|offline|none|null|true|false|what|that|this|it|not|now|out|up|down|mine
    | yours|just|me|you|him|her|us|them|still|already|anymore|anyway|though|either|today|never
    | company|policy|plain|plaintext|text|single|use|user|minimum|maximum|characters|digits|letters
    | default|expire|match|str|bytes|[bs]crypt|argon2(?:id?|d)?|pbkdf2|{PASSWORD_MANAGER}""",
    re.VERBOSE | re.IGNORECASE,
)
_CONVERSATIONAL_WORD = re.compile(
    r"""\w*(\w)\1\1\w* | [ah]+ | (?:he)+ | (?:lo)+l | [uhe]+[mhr]+ | \w+days?
    | (?:any|no|some|every)(?:one|body|thing) | tomorrow|tonight|later|soon|sec|seconds?|mins?
    | minutes?|moment|wait|hang|brb|asap|urgent|bump|yes|yeah|yea|yep|yup|nope|nah|sure|maybe|unsure
    | dunno|idk|pass|forgot|forget|clue|sorry|sry|oops|whoops|ugh|argh|oof|meh|huh|wow|omg|wtf|smh
    | lmao|rofl|yikes|damn|thanks|thank|thx|tia|cheers|ta|pls|plz|nvm|nevermind|ditto|same|too|hi
    | hey|hello|morning|afternoon|evening|guys|folks|team|nice|cool|neat|sweet|perfect|awesome|works
    | welcome|congrat\w+|classic|dms|pm|wiki|docs|notion|confluence|slack|email|reception|fridge
    | alright|gotcha|indeed|fair|always|ouch|phew|dmed
    | whiteboard|staging|prod|production|guest|danke|bitte|nein|merci|oui|non|gracias|vale""",
    re.VERBOSE | re.IGNORECASE,
)


def is_description(value: str) -> bool:
    """Return whether `value` is a property of a password, as in "the password is expired"."""
    return bool(_DESCRIPTION.fullmatch(value.strip("*_").rstrip("!")))


def is_conversational(word: str) -> bool:
    """Return whether `word` is a common one-word reply, or a stop word."""
    return bool(_CONVERSATIONAL_WORD.fullmatch(word)) or not extract_content_words(word)
