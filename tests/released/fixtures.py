"""Files written by release 0.1.0 (commit 28c03df) from one fictional conversation. Never edit them.

`backup.db` is older than `journal.db`: it holds `FORGOTTEN_TEXT`, which `forgotten.json` names.
"""

from pathlib import Path

RELEASE_DIRECTORY = Path(__file__).parent / "0.1.0"
FORGOTTEN_TEXT = "my flat is on Larkspur Lane"
PRIVATE_TEXT = "we decided the acquisition target is Northwind"
OPEN_TEXTS = {
    "we decided to ship the payments migration on Friday",
    "update: the payments migration slipped to Monday",
    "how about moving the nightly backups to 3am?",
    "yeah let's do that",
    "dogs and cats are welcome in the office on Fridays",
    "本番データベースの移行は金曜日です",
    "TODO: bob to rotate the staging certificates by Thursday",
    "the staging login is in the vault",
    "the vendor contract renews in November",
    "the support line opens at 8",
    "phones are staffed from 9",
}
