"""The variant of the chat completions API that a server accepts, inferred from its refusals."""

from typing import Any, Literal, Self

import attrs

from silobuzz.nlp.llm.replies import ReplyFormat

_DEFAULT_OUTPUT_TOKENS = 200
_REASONING_TOKENS = 6000
# A server with the wrong chat template lets the model run on past its end-of-turn token.
_STOP_SEQUENCES = ("<|im_end|>", "<|eot_id|>", "<end_of_turn>", "\nMessages:")
_FORMAT_TERMS = ("response_format", "json_schema", "json_object", "grammar", "structured output")


@attrs.frozen
class Dialect:
    json_mode: Literal["json_schema", "json_object"] | None = "json_schema"
    limit_parameter: Literal["max_tokens", "max_completion_tokens"] | None = "max_tokens"
    accepts_temperature: bool = True
    accepts_stop: bool = True
    accepts_reasoning_effort: bool = True
    is_reasoning: bool = False
    """The model spends output tokens on reasoning, which a stop sequence could cut short."""

    def build_parameters(self, reply_format: ReplyFormat | None) -> dict[str, Any]:
        """Return the optional parameters of a request."""
        parameters: dict[str, Any] = {}
        if self.limit_parameter:
            tokens = reply_format.tokens_max if reply_format else _DEFAULT_OUTPUT_TOKENS
            parameters[self.limit_parameter] = tokens + _REASONING_TOKENS * self.is_reasoning
        if self.accepts_temperature:
            parameters["temperature"] = 0.2
        if self.accepts_stop and not self.is_reasoning:
            parameters["stop"] = _STOP_SEQUENCES
        if self.accepts_reasoning_effort and self.is_reasoning:
            parameters["reasoning_effort"] = "low"
        if reply_format and self.json_mode:
            parameters["response_format"] = {"type": self.json_mode}
            if self.json_mode == "json_schema":
                schema = {"name": reply_format.name, "strict": True, "schema": reply_format.schema}
                parameters["response_format"]["json_schema"] = schema
        return parameters

    def drop_named_parameter(self, error_text: str) -> Self | None:
        """Return the dialect without the parameter that `error_text` names, or None if none."""
        if self.json_mode and any(term in error_text for term in _FORMAT_TERMS):
            return attrs.evolve(
                self, json_mode="json_object" if self.json_mode == "json_schema" else None
            )
        if self.limit_parameter == "max_tokens" and "max_tokens" in error_text:
            return attrs.evolve(self, limit_parameter="max_completion_tokens")
        if self.limit_parameter and self.limit_parameter in error_text:
            return attrs.evolve(self, limit_parameter=None)
        if self.accepts_temperature and "temperature" in error_text:
            return attrs.evolve(self, accepts_temperature=False)
        if self.accepts_reasoning_effort and self.is_reasoning and "reasoning" in error_text:
            return attrs.evolve(self, accepts_reasoning_effort=False)
        if self.accepts_stop and "stop" in error_text:
            return attrs.evolve(self, accepts_stop=False)
        return None

    def drop_extensions(self) -> Self | None:
        """Return the dialect to try after a refusal that names nothing, or None if this is it."""
        basic = attrs.evolve(
            self, json_mode=None, accepts_stop=False, accepts_reasoning_effort=False
        )
        return None if basic == self else basic
