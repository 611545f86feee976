"""The node's own language model."""

import attrs

from silobuzz.common.errors import ModelRefused
from silobuzz.common.text import sanitize_text
from silobuzz.models.language import EmptyCompletion
from silobuzz.models.token_usage import report_tokens
from silobuzz.nlp.llm.quoting import estimate_tokens
from silobuzz.nlp.llm.replies import ReplyFormat, strip_reasoning
from silobuzz.stores.node.api import NodeApi, NodeResponse

# The node may have to load the model first, and a timeout discards that work.
_TIMEOUT_SECONDS = 300


@attrs.frozen
class NodeModel:
    _api: NodeApi
    name = "the node's model"

    async def complete_prompt(self, prompt: str, reply_format: ReplyFormat | None = None) -> str:
        """The node takes no schema, so only the text of `prompt` describes the reply."""
        body = {"prompt": sanitize_text(prompt), "temperature": 0.2}
        response = await self._api.call_admin(
            "POST", "/v1/compute/generate", body, timeout_seconds=_TIMEOUT_SECONDS
        )
        match response:
            case NodeResponse(200, {"text": str(text)}) if reply := strip_reasoning(text):
                report_tokens(estimate_tokens(prompt), estimate_tokens(text))
                return sanitize_text(reply)
            # The node returns empty text if the model crashed during generation.
            case NodeResponse(200, {"text": str()}):
                raise EmptyCompletion("the node's model stopped before it had answered")
            case NodeResponse(400):
                raise ModelRefused("the node refused the prompt")
        raise response.build_outage("run its model")
