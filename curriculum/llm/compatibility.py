"""Changes to a request that one server requires and that do not change what is measured."""

import re

from ..progress import log
from ..storage import Json
from .endpoint import NEUTRAL_PENALTIES
from .responses import Completion
from .tool_names import create_aliases, rename_in_message, rename_in_request


class RequestAdapter:
    """Each change is made only after the server refuses a request: other servers must get the prompt as trained."""

    def __init__(self, extra_body: Json) -> None:
        self._optional_fields = NEUTRAL_PENALTIES.keys() - extra_body.keys()
        self._omitted_fields: set[str] = set()
        self._renames_limit = self._renames_tools = False

    def adapt_request(self, body: Json) -> Json:
        body = {name: value for name, value in body.items() if name not in self._omitted_fields}
        if self._renames_limit and "max_tokens" in body:
            body["max_completion_tokens"] = body.pop("max_tokens")
        return rename_in_request(body, create_aliases(body)) if self._renames_tools else body

    def restore_completion(self, completion: Completion, body: Json) -> None:
        """Replace aliases by the tool names of `body`, the request before adaptation."""
        if self._renames_tools:
            names = {alias: name for name, alias in create_aliases(body).items()}
            completion.message = rename_in_message(completion.message, names)

    def record_refusal(self, cause: str, sent_body: Json) -> None:
        """`cause` is the server's message."""
        if "Use 'max_completion_tokens'" in cause:  # OpenAI's reasoning models; some other servers ignore this name
            self._renames_limit = True
        elif "penalty" in cause.lower():
            named_fields = {name for name in sent_body if "penalty" in name and name in cause}
            self._omitted_fields |= self._optional_fields & (named_fields or sent_body.keys())
        elif re.search(r"\bname\b", cause, re.IGNORECASE) and (aliases := create_aliases(sent_body)):
            if not self._renames_tools:
                log.warning("The server refuses tool names such as %r, which is sent as %r.", *min(aliases.items()))
            self._renames_tools = True
