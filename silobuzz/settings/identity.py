"""The agent's Slack tokens, or its key: from the settings, from its file, or newly generated."""

from pathlib import Path
from urllib.parse import urlsplit

from silobuzz.common.errors import OperatorError
from silobuzz.common.files import write_atomically
from silobuzz.settings.model import Settings
from silobuzz.transports.buzz.attestation import verify_attestation
from silobuzz.transports.buzz.identity import Identity
from silobuzz.transports.buzz.keys import Keys
from silobuzz.transports.slack.account import SlackCredentials, load_account

type AgentIdentity = Identity | SlackCredentials


def load_identity(settings: Settings, *, create: bool) -> AgentIdentity:
    if settings.slack_bot_token and settings.slack_app_token:
        return SlackCredentials(
            settings.slack_bot_token, settings.slack_app_token, settings.slack_api_url
        )
    keys = settings.agent_secret_key or _load_key_file(
        settings.agent_secret_key_path, create=create
    )
    if settings.buzz_auth_tag and not verify_attestation(settings.buzz_auth_tag, keys.public):
        raise OperatorError(
            f"BUZZ_AUTH_TAG is not an owner's signature for this agent's key, {keys.public}."
        )
    return Identity(keys, settings.handles, settings.agent_picture_url, settings.buzz_auth_tag)


def get_workspace_host(settings: Settings) -> str:
    """Return the host that names the workspace in a shared store. A start stores Slack's."""
    if not settings.uses_slack:
        return urlsplit(settings.buzz_relay_url).netloc.rpartition("@")[2].lower()
    account = load_account(settings.silobuzz_data_dir)
    return account.host if account else "slack.com"


def _load_key_file(path: Path, *, create: bool) -> Keys:
    try:
        if create and not path.exists():
            with write_atomically(path, create_parents=True) as temporary_path:
                temporary_path.write_text(f"{Keys.generate().get_secret_hex()}\n")
        return Keys.parse(path.read_text("utf-8-sig"))
    except FileNotFoundError:
        raise OperatorError(f"There is no key at {path}. `silobuzz run` makes one.") from None
    except OSError as error:
        raise OperatorError(f"Cannot use the key file {path}: {error.strerror}.") from None
    except ValueError:
        raise OperatorError(
            f"{path} holds no key (64 hex characters or nsec1…). It was left as it is."
        ) from None
