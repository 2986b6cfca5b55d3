"""Large structured results as named variables, which the model queries instead of reading."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from context_lab.agent.conversation import ConversationEntry
from context_lab.agent.tools import Tool
from context_lab.agent.variable_preview import build_placeholder
from context_lab.core import Json
from context_lab.core.json_codec import try_parse_json_container
from context_lab.errors import NotFound


class Variables(Mapping[str, Any]):
    """Large tool results by name. After a restart, each value is parsed from its saved JSON."""

    def __init__(self) -> None:
        self._texts: dict[str, str] = {}
        self._values: dict[str, Any] = {}
        self.tool = Tool(self._query_variable, "query_variable", reason="variable_threshold")

    def __repr__(self) -> str:
        return f"<Variables: {', '.join(self) or 'none'}>"

    def __len__(self) -> int:
        return len(self._texts)

    def __iter__(self) -> Iterator[str]:
        return iter(self._texts)

    def __getitem__(self, name: str) -> Any:
        name = name.removeprefix("$")
        if name not in self._texts:
            raise NotFound(
                f"There is no variable {name!r}. There are: {', '.join(self) or 'none'}."
            )
        return self._values[name] if name in self._values else json.loads(self._texts[name])

    def load_from_entries(self, entries: Iterable[ConversationEntry]) -> None:
        """Replace the variables with those of `entries`, which reflect loads and deletions."""
        self._texts = {
            entry.variable: entry.original for entry in entries if entry.variable and entry.original
        }
        self._values = {name: value for name, value in self._values.items() if name in self._texts}

    def store_result(
        self, tool_name: str, value: Any, text: str, max_tokens: int
    ) -> tuple[str, str] | None:
        """Store a JSON result, and return its name and a placeholder of about `max_tokens`.

        Returns None if `text` is not a JSON array or object.
        """
        if (data := try_parse_json_container(text)) is None:
            return None
        name = next(
            candidate
            for number in range(1, len(self) + 2)
            if (candidate := f"{tool_name}_{number}") not in self._texts
        )
        self._texts[name] = text
        if not isinstance(value, str):
            self._values[name] = value
        return name, build_placeholder(name, data, max_tokens)

    def iter_substitutions(self, arguments: Json) -> Iterator[Json]:
        """Yield `arguments` with variables substituted, the most likely interpretation first.

        A tool may expect the JSON text, and a model may omit the $. A bare name is tried last,
        because it may be an ordinary value.
        """
        yield _substitute_strings(
            arguments, lambda text: self[text] if self._is_reference(text) else text
        )
        yield _substitute_strings(
            arguments, lambda text: self._texts[text[1:]] if self._is_reference(text) else text
        )
        yield _substitute_strings(arguments, lambda text: self.get(text, text))

    def _is_reference(self, text: str) -> bool:
        return text.startswith("$") and text[1:] in self._texts

    def _query_variable(self, name: str, query: str = "@") -> Any:
        """Read part of a variable.

        Args:
            name: The variable's name.
            query: JMESPath, such as [:5], rows[?city=='Oslo'].id, sum([].price) or length(@).
        """
        import jmespath

        name = name.removeprefix("$")
        return jmespath.search(
            query, json.loads(self._texts[name]) if name in self._texts else self[name]
        )


def _substitute_strings(value: Any, substitute: Callable[[str], Any]) -> Any:
    if isinstance(value, list):
        return [_substitute_strings(item, substitute) for item in value]
    if isinstance(value, dict):
        return {key: _substitute_strings(item, substitute) for key, item in value.items()}
    return substitute(value) if isinstance(value, str) else value
