"""Every setting: its name is its field's, in upper case."""

import contextlib
import enum
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs

from silobuzz.common.errors import OperatorError
from silobuzz.common.network import is_loopback
from silobuzz.domain.audience import Buckets
from silobuzz.domain.ids import ChannelId, UserId
from silobuzz.domain.memory import Bucket
from silobuzz.domain.segmentation import SegmentationLimits
from silobuzz.settings import isolation, modes, sources, values, workspaces
from silobuzz.settings.modes import DistillMode, MemoryMode, Plan, SiloMode
from silobuzz.settings.workspaces import WorkspaceDefinition
from silobuzz.stores.onesilo.token_file import is_paired
from silobuzz.transports.buzz.keys import Keys

# The default addresses of Ollama, llama.cpp and LM Studio.
_LOCAL_MODEL_URLS = tuple(f"http://127.0.0.1:{port}/v1" for port in (11434, 8080, 1234))


class LogLevel(enum.StrEnum):
    DEBUG = "debug"
    INFO = "info"
    WARNING = "warning"
    ERROR = "error"


class LogFormat(enum.StrEnum):
    AUTO = "auto"
    TEXT = "text"
    JSON = "json"


def _declare_setting(
    parse: Callable[[str], Any], default: Any = None, *, secret: bool = False
) -> Any:
    return attrs.field(default=default, repr=not secret, metadata={"parse": parse})


def _parse_path(text: str) -> Path:
    # Unlike `Path.expanduser`, this does not raise for an unknown user.
    return Path(os.path.expanduser(os.path.expandvars(text)))  # noqa: PTH111


@attrs.frozen(kw_only=True)
class Settings:
    workspace_name: str | None = None
    """Not a setting: the name of the `[[workspace]]` table, if the settings come from one."""

    buzz_relay_url: str = _declare_setting(values.parse_relay_url, "ws://localhost:7777")
    buzz_channel_ids: frozenset[ChannelId] = _declare_setting(values.parse_channel_ids, frozenset())
    buzz_read_notes: bool | None = _declare_setting(values.parse_boolean)
    buzz_auth_tag: Sequence[str] | None = _declare_setting(values.parse_attestation)

    slack_bot_token: str | None = _declare_setting(values.parse_slack_bot_token, secret=True)
    slack_app_token: str | None = _declare_setting(values.parse_slack_app_token, secret=True)
    slack_api_url: str = _declare_setting(values.parse_http_url, "https://slack.com/api")
    agent_handle: str | None = _declare_setting(values.parse_handle)
    agent_picture_url: str | None = _declare_setting(values.parse_http_url)
    agent_secret_key: Keys | None = _declare_setting(Keys.parse, secret=True)
    agent_secret_key_path: Path = _declare_setting(_parse_path, Path(".silo/agent.key"))

    memory_mode: MemoryMode | None = _declare_setting(values.build_enum_parser(MemoryMode))
    silo_mode: SiloMode | None = _declare_setting(values.build_enum_parser(SiloMode))
    distill_mode: DistillMode | None = _declare_setting(values.build_enum_parser(DistillMode))
    silo_id: Bucket = _declare_setting(values.parse_bucket, "default")
    silo_channel_map: Mapping[str, Bucket] = _declare_setting(
        values.parse_channel_map, attrs.Factory(dict)
    )
    retention_days: int | None = _declare_setting(values.build_integer_parser(1))
    channel_erase_grace_seconds: int = _declare_setting(values.build_integer_parser(0), 3 * 86_400)

    capture_window_turns: int = _declare_setting(values.build_integer_parser(1), 12)
    capture_overlap_turns: int = _declare_setting(values.build_integer_parser(0), 2)
    capture_idle_flush_seconds: int = _declare_setting(values.build_integer_parser(1), 600)

    embedding_model: str | None = _declare_setting(str)
    llm_base_url: str | None = _declare_setting(values.parse_http_url)
    llm_model: str | None = _declare_setting(str)
    llm_api_key: str | None = _declare_setting(values.parse_token, secret=True)
    llm_allow_remote: bool = _declare_setting(values.parse_boolean, False)
    llm_deadline_seconds: int = _declare_setting(values.build_integer_parser(1, 25), 8)
    llm_context_tokens: int = _declare_setting(values.build_integer_parser(2048, 200_000), 4096)
    llm_discovery_urls: tuple[str, ...] = _declare_setting(
        values.parse_loopback_urls, _LOCAL_MODEL_URLS
    )

    silo_server_url: str = _declare_setting(values.parse_http_url, "https://connect.onesilo.com")
    silo_api_key: str | None = _declare_setting(values.parse_token, secret=True)
    silo_token_path: Path = _declare_setting(_parse_path, Path(".silo/oauth.json"))
    silo_oauth_callback_port: int = _declare_setting(values.build_integer_parser(1, 65535), 8765)
    silo_local_path: Path = _declare_setting(_parse_path, Path(".silo/memories.json"))
    silo_database_url: str | None = _declare_setting(values.parse_database_url, secret=True)

    node_url: str = _declare_setting(values.parse_http_url, "http://127.0.0.1:8766")
    node_lan_url: str = _declare_setting(values.parse_http_url, "http://127.0.0.1:8765")
    node_allow_remote: bool = _declare_setting(values.parse_boolean, False)
    node_admin_token: str | None = _declare_setting(values.parse_token, secret=True)
    node_key: str | None = _declare_setting(values.parse_token, secret=True)

    tz: str | None = _declare_setting(values.parse_time_zone)

    silobuzz_data_dir: Path = _declare_setting(_parse_path, Path(workspaces.DEFAULT_DATA_DIRECTORY))
    silobuzz_listen: tuple[str, int] | None = _declare_setting(values.parse_address)
    silobuzz_public_url: str | None = _declare_setting(values.parse_origin)
    silobuzz_approvers: frozenset[UserId] = _declare_setting(values.parse_public_keys, frozenset())
    silobuzz_denied_keys: frozenset[UserId] = _declare_setting(
        values.parse_public_keys, frozenset()
    )
    silobuzz_log_level: LogLevel = _declare_setting(
        values.build_enum_parser(LogLevel), LogLevel.INFO
    )
    silobuzz_log_format: LogFormat = _declare_setting(
        values.build_enum_parser(LogFormat), LogFormat.AUTO
    )

    def __attrs_post_init__(self) -> None:
        for name, url in (("NODE_URL", self.node_url), ("NODE_LAN_URL", self.node_lan_url)):
            _check_remote_access(name, url, "NODE_ALLOW_REMOTE", allowed=self.node_allow_remote)
        if self.llm_base_url:
            _check_remote_access(
                "LLM_BASE_URL", self.llm_base_url, "LLM_ALLOW_REMOTE", allowed=self.llm_allow_remote
            )
        elif self.llm_model:
            raise OperatorError("LLM_MODEL is set, but LLM_BASE_URL is not.")
        if bool(self.slack_bot_token) != bool(self.slack_app_token):
            missing = "SLACK_APP_TOKEN" if self.slack_bot_token else "SLACK_BOT_TOKEN"
            raise OperatorError(f"Slack needs two tokens, and {missing} is not set.")
        _check_encrypted("SLACK_API_URL", self.slack_api_url)
        _check_encrypted("SILO_SERVER_URL", self.silo_server_url)
        if self.silobuzz_public_url:
            _check_encrypted("SILOBUZZ_PUBLIC_URL", self.silobuzz_public_url)

    @property
    def uses_slack(self) -> bool:
        return self.slack_bot_token is not None

    @property
    def handles(self) -> tuple[str, ...]:
        return (self.agent_handle,) if self.agent_handle else ("OneSilo", "silo")

    @property
    def reads_notes(self) -> bool:
        """An agent that is limited to some channels reads no notes by default."""
        return not self.buzz_channel_ids if self.buzz_read_notes is None else self.buzz_read_notes

    @property
    def buckets(self) -> Buckets:
        return Buckets(self.silo_id, self.silo_channel_map)

    @property
    def limits(self) -> SegmentationLimits:
        return SegmentationLimits(
            self.capture_window_turns, self.capture_overlap_turns, self.capture_idle_flush_seconds
        )

    @property
    def journal_path(self) -> Path:
        return self.silobuzz_data_dir / "journal.db"

    @property
    def has_pairing(self) -> bool:
        return bool(self.silo_api_key) or is_paired(self.silo_token_path)

    def build_plan(self) -> Plan:
        has_explicit_mode = self.memory_mode or self.silo_mode
        return modes.resolve_plan(
            self.memory_mode,
            self.silo_mode,
            self.distill_mode,
            has_database=bool(self.silo_database_url),
            has_pairing=not has_explicit_mode and self.has_pairing,
        )


NAMES = frozenset(field.name.upper() for field in attrs.fields(Settings) if field.metadata)


def load_settings(flags: Mapping[str, str] | None = None) -> Settings:
    """Read the settings, which are those of the selected `[[workspace]]` if there are any."""
    if definition := workspaces.select_definition(load_workspaces(flags)):
        return _apply_time_zone(parse_workspace(definition))
    return _apply_time_zone(parse_settings(sources.collect_values(NAMES, flags or {})))


def load_workspace_settings(name: str) -> Settings:
    return parse_workspace(workspaces.get_definition(load_workspaces(), name))


def load_process_settings() -> Settings:
    """Read the process-wide settings. The data directory is the one that all workspaces share."""
    raw_values = sources.collect_values(NAMES, {})
    names = raw_values.keys() & {*workspaces.PROCESS_SETTINGS, "SILOBUZZ_DATA_DIR"}
    settings = _apply_time_zone(parse_settings({name: raw_values[name] for name in names}))
    directory = settings.silobuzz_data_dir / workspaces.WORKSPACES_DIRECTORY
    return attrs.evolve(settings, silobuzz_data_dir=directory)


def load_workspaces(flags: Mapping[str, str] | None = None) -> list[WorkspaceDefinition]:
    """Read the `[[workspace]]` tables, and refuse a conflict between them.

    An invalid value is an error of its own workspace alone, which `parse_workspace` raises.
    """
    definitions = workspaces.collect_definitions(NAMES, flags or {})
    valid_workspaces = []
    for definition in definitions:
        with contextlib.suppress(OperatorError):
            settings = parse_workspace(definition)
            settings.build_plan()
            valid_workspaces.append((definition, settings))
    isolation.check_isolation(valid_workspaces)
    return definitions


def list_variable_warnings() -> list[str]:
    """Return a sentence for each variable that was probably meant for a `[[workspace]]` table."""
    names = [definition.name for definition in load_workspaces()]
    prefixes = ", ".join(workspaces.get_variable_name(name, "") for name in names)
    return [
        f"{variable} is ignored: it is for no workspace. Their prefixes are: {prefixes}."
        for variable in workspaces.list_unused_variables(names, NAMES)
        if names
    ]


def parse_workspace(definition: WorkspaceDefinition) -> Settings:
    return attrs.evolve(parse_settings(definition.raw_values), workspace_name=definition.name)


def parse_settings(raw_values: Mapping[str, str]) -> Settings:
    """Parse `raw_values`. An error names the setting but not its value, which may be a secret."""
    parsed = {}
    for name, text in raw_values.items():
        field = attrs.fields_dict(Settings)[name.lower()]
        try:
            parsed[field.name] = field.metadata["parse"](text)
        except ValueError as error:
            raise OperatorError(f"{name} is not understood: {error}.") from None
    return Settings(**parsed)


def _apply_time_zone(settings: Settings) -> Settings:
    """Make a `TZ` from a file the time zone of this process."""
    if settings.tz:
        os.environ["TZ"] = settings.tz
    return settings


def _check_remote_access(name: str, url: str, opt_in: str, *, allowed: bool) -> None:
    if not (allowed or is_loopback(url)):
        raise OperatorError(
            f"{name} is not on this machine. To send chat text there, set {opt_in}=1."
        )
    _check_encrypted(name, url)


def _check_encrypted(name: str, url: str) -> None:
    if not (url.startswith("https:") or is_loopback(url)):
        raise OperatorError(f"{name} is not on this machine, so it must use https.")
