"""The patterns for labels and values that the finders of secrets share."""

import re

type Span = tuple[int, int]

PASSWORD_LABEL = (
    r"pass(?:word|wd|\ ?phrase|code)|(?<![a-z])(?:pwd?|(?<=_)pass)|(?:seed|recovery)\ phrase"
)
TICKET_OR_VERSION = re.compile(r"[A-Z]+-\d+|v\d+(?:\.\d+)+")
REFERENCE = re.compile(r"\$\{?[A-Za-z_]+\}?$|\$\(|[<{\[]|\*+$|\w+://|[~.]?/\w+/|os\.|process\.")
CREDENTIAL_NAME = re.compile(rf"(?:{PASSWORD_LABEL}|secret|token|key)\Z", re.IGNORECASE)


def is_alphanumeric_mix(value: str) -> bool:
    return any(map(str.isdigit, value)) and any(map(str.isalpha, value))
