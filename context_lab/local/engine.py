"""A client of the llama.cpp server: prompt rendering, generation and scoring."""

import json
import os
import secrets
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPResponse
from urllib.parse import urlsplit

from context_lab.core import Json
from context_lab.errors import BadInput, ModelError

DEFAULT_CONTEXT_WINDOW = 8192  # a model's full window can need tens of gigabytes of cache


class PromptTooLongError(BadInput):
    """A prompt that exceeds the model's context window."""


@dataclass(frozen=True, slots=True)
class GenerationResult:
    """The text and token counts of one generation pass."""

    text: str
    prompt_tokens: int
    cached_tokens: int  # the prompt tokens that were in the cache
    completion_tokens: int
    is_truncated: bool  # generation stopped at the token limit


class LlamaEngine:
    """One loaded model. `address` and `key` belong to its llama.cpp server."""

    def __init__(self, address: str, key: str, server: object = None):
        self._host, self._key, self._server = urlsplit(address).netloc, key, server
        self._validated_grammar_hashes: set[int] = set()
        properties = self._request_json("/props")
        self.context_window: int = properties["default_generation_settings"]["n_ctx"]

    @classmethod
    def load_model(cls, path: str) -> LlamaEngine:
        """Start a llama.cpp server for the GGUF file at `path`, and return its client."""
        import xllamacpp

        params, key = xllamacpp.CommonParams(), secrets.token_urlsafe(32)
        params.model.path = path
        params.api_keys = [key]  # any web page can call a loopback server
        # llama.cpp caps this at the model's maximum.
        params.n_ctx = _get_integer_env("CONTEXT_LAB_WINDOW") or DEFAULT_CONTEXT_WINDOW
        params.n_parallel = 1
        params.n_batch = params.n_ubatch = 256  # a call can be cancelled between batches
        params.cache_ram_mib = 1024  # the memory limit of the prompt cache
        params.verbosity = 1
        params.ui = params.endpoint_slots = params.warmup = False
        if threads := _get_integer_env("CONTEXT_LAB_THREADS"):
            params.cpuparams.n_threads = params.cpuparams_batch.n_threads = threads
        server = xllamacpp.Server(params)
        return cls(server.listening_address, key, server)

    def apply_chat_template(self, messages: list[Json]) -> str:
        """Return the prompt for `messages` under the model's chat template."""
        return str(self._request_json("/apply-template", {"messages": messages})["prompt"])

    def tokenize_text(self, text: str) -> list[int]:
        return list(self._request_json("/tokenize", {"content": text})["tokens"])

    def generate_text(
        self, prompt: str, on_text: Callable[[str], None], **options: object
    ) -> GenerationResult:
        """Continue `prompt`. An exception from `on_text` cancels the call, in llama.cpp too."""
        grammar = str(options.get("grammar") or "")
        if "%json" in grammar and hash(grammar) not in self._validated_grammar_hashes:
            # llama.cpp ignores a schema that does not compile, so test that it is enforced.
            # The probe must generate "~" first, which only an enforced grammar causes.
            probe_grammar = grammar.replace("\nstart: ", '\nstart: "~" ', 1)
            probe = self._stream_completion(
                prompt, lambda _: on_text(""), grammar=probe_grammar, n_predict=1
            )
            if probe.text != "~":
                raise BadInput("A tool's or the output's JSON schema is invalid or unsupported.")
            self._validated_grammar_hashes.add(hash(grammar))
        return self._stream_completion(prompt, on_text, **options)

    def _stream_completion(
        self, prompt: str, on_text: Callable[[str], None], **options: object
    ) -> GenerationResult:
        body = {"prompt": prompt, "stream": True, "return_progress": True, **options}
        fragments = []
        with self._open_response("/completion", body) as response:
            for event in (json.loads(line[6:]) for line in response if line.startswith(b"data: ")):
                if "error" in event:
                    raise _create_exception(event["error"])
                fragments.append(event["content"])
                on_text(event["content"])
                if event["stop"]:
                    return GenerationResult(
                        text="".join(fragments),
                        prompt_tokens=event["tokens_evaluated"],
                        cached_tokens=event["timings"]["cache_n"],
                        completion_tokens=event["tokens_predicted"],
                        is_truncated=event["stop_type"] == "limit",
                    )
        raise ModelError("The embedded model stopped in the middle of an answer.")

    def prefill_cache(self, prompt: str, on_text: Callable[[str], None]) -> GenerationResult:
        """Process `prompt` into the cache. Unlike scoring, this can be cancelled midway."""
        return self._stream_completion(prompt, lambda _: on_text(""), n_predict=1)

    def compute_log_probability(self, prompt: str, tokens: list[int]) -> float:
        """Return the log probability that the model continues `prompt` with exactly `tokens`."""
        forcing_grammar = "root ::= " + " ".join(f"<[{token}]>" for token in tokens)
        body = {
            "prompt": prompt,
            "grammar": forcing_grammar,
            "n_predict": len(tokens),
            "n_probs": 1,
        }
        response = self._request_json("/completion", body | {"temperature": 0})
        return float(sum(token["logprob"] for token in response["completion_probabilities"]))

    def _request_json(self, path: str, body: Json | None = None) -> Json:
        with self._open_response(path, body) as response:
            return dict(json.load(response))

    @contextmanager
    def _open_response(self, path: str, body: Json | None) -> Iterator[HTTPResponse]:
        # JSON can contain an unpaired surrogate, which llama.cpp rejects.
        data = json.dumps(body, ensure_ascii=False).encode("utf-8", "replace") if body else None
        headers = {"Authorization": f"Bearer {self._key}"}
        with closing(HTTPConnection(self._host)) as connection:
            connection.request("POST" if body else "GET", path, data, headers)
            with connection.getresponse() as response:
                if response.status != 200:
                    raise _create_exception(json.load(response)["error"])
                yield response


def _get_integer_env(name: str) -> int:
    if not (value := os.environ.get(name, "").strip() or "0").isdecimal():
        raise BadInput(f"{name} must be a whole number, not {value!r}.")
    return int(value)


def _create_exception(error: Json) -> Exception:
    if error.get("type") == "exceed_context_size_error":
        return PromptTooLongError(
            f"This model's maximum context length is {error['n_ctx']} tokens. "
            f"However, your messages resulted in {error['n_prompt_tokens']} tokens."
        )
    return (BadInput if error.get("code") == 400 else ModelError)(error["message"])
