"""What the composition root gives the console. Importing this loads no web library."""

from collections.abc import Callable

import attrs
import trio

from actors import ChildStatus
from silobuzz.common.health import HealthRegistry
from silobuzz.doctor.checks import CheckedServices
from silobuzz.domain.ids import ChannelId, UserId
from silobuzz.domain.transport import Renderer
from silobuzz.journal.database import Journal
from silobuzz.journal.tables.console_credentials import CONSOLE_PATH
from silobuzz.services.answers.audience_lease import AudienceLease
from silobuzz.services.answers.questions import AnswerService
from silobuzz.services.answers.recall import RecallService
from silobuzz.settings.model import Settings
from silobuzz.settings.workspaces import get_base_path


@attrs.frozen(kw_only=True)
class ConsoleServices:
    settings: Settings
    agent_id: UserId
    agent_handle: str
    recall_service: RecallService
    answer_service: AnswerService
    renderer: Renderer
    lease: AudienceLease
    checked_services: CheckedServices
    health_registry: HealthRegistry
    get_tree_status: Callable[[], ChildStatus]
    wake_workers: Callable[[], None]
    wake_segmenter: Callable[[ChannelId], object]
    download_lock: trio.Lock = attrs.field(init=False, factory=trio.Lock)
    """Keeps concurrent downloads from occupying all of the journal's readers."""

    @property
    def base_path(self) -> str:
        return get_base_path(self.settings.workspace_name)

    @property
    def console_path(self) -> str:
        """The URL path under which this workspace's pages are."""
        return self.base_path + CONSOLE_PATH

    @property
    def journal(self) -> Journal:
        return self.recall_service.journal
