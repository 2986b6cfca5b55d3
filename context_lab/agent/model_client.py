"""The sync and async SDK clients through which an agent calls its model."""

import asyncio
import inspect
import os
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property, partial
from typing import Any

from context_lab import local
from context_lab.agent import reasoning
from context_lab.agent.effects import Effect, resolve_awaitable
from context_lab.agent.sdk_errors import convert_sdk_errors
from context_lab.core import Json
from context_lab.errors import BadInput, ModelError

# Providers with a Chat Completions endpoint: model prefix -> (API key variable, base URL).
_HOSTED_PROVIDERS = {
    "claude": ("ANTHROPIC_API_KEY", "https://api.anthropic.com/v1/"),
    "gemini": ("GEMINI_API_KEY", "https://generativelanguage.googleapis.com/v1beta/openai/"),
}
_SDK_ARGUMENTS = ("model", "messages", "tools", "stream", "stream_options")


class ModelClient:
    """A model and its SDK clients. Nothing is imported, loaded or sent until first use."""

    def __init__(
        self,
        model: str | os.PathLike[str] | None = None,
        client: Any = None,
        base_url: str | None = None,
        api_key: str | None = None,
    ) -> None:
        if isinstance(model, str) and model.startswith(("http://", "https://")):
            model, base_url = None, model
        if client is not None and not hasattr(client, "chat"):
            raise BadInput(f"client must be an openai client, not {type(client).__name__}.")
        self._model = model
        self._user_client = client
        self._base_url = base_url
        self._api_key = api_key
        self._has_explicit_server = client is not None or base_url is not None
        self.is_embedded = not self._has_explicit_server and local.is_local_model(model)
        self._endpoint: local.Endpoint | None = None
        self._sync_client: Any = None
        self._loop_and_client: tuple[asyncio.AbstractEventLoop, Any] | None = None
        self._side_clients: dict[str, ModelClient] = {}

    @cached_property
    def model(self) -> str:
        if self.is_embedded:
            return local.resolve_model_name(self._model)
        return os.fspath(self._model) if self._model else self._fetch_only_model()

    def _fetch_only_model(self) -> str:
        """Return the server's model name. Raises ModelError unless it has exactly one."""
        client = self.get_sync_client()
        with self.convert_errors():
            page = client.models.list()
            names = [model.id for model in resolve_awaitable(page).data]
        if len(names) != 1:
            examples = f", such as {', '.join(names[:3])}" if names else ""
            raise ModelError(
                f"{self._server_description} has {len(names)} models{examples}: "
                "name one with model=."
            )
        return str(names[0])

    def connect(self) -> int | None:
        """Create the client, and load the model if it is embedded.

        Returns the embedded model's context window, or None for any other model.
        """
        if self.is_embedded and (endpoint := local.connect(self._model)) != self._endpoint:
            self._endpoint, self._sync_client, self._loop_and_client = endpoint, None, None
        self.get_sync_client()
        return self._endpoint.context_window if self._endpoint else None

    def get_sync_client(self) -> Any:
        """Return the SDK client for synchronous code."""
        if self._sync_client is None:
            self._sync_client = self._create_sync_client()
        return self._sync_client

    def _create_sync_client(self) -> Any:
        import openai

        if self._endpoint:
            return self._endpoint.client()
        if self._user_client is None:
            return openai.OpenAI(**self._get_client_arguments())
        # Pooled connections are bound to their event loop, so sync code needs its own pool.
        if type(getattr(self._user_client, "_client", None)).__name__ == "AsyncHttpxClientWrapper":
            return self._user_client.with_options(http_client=openai.DefaultAsyncHttpxClient())
        return self._user_client

    def _get_async_client(self) -> Any:
        import openai

        loop = asyncio.get_running_loop()
        if self._loop_and_client is None or self._loop_and_client[0] is not loop:
            if self._endpoint:
                client = self._endpoint.async_client()
            else:
                client = self._user_client or openai.AsyncOpenAI(**self._get_client_arguments())
            self._loop_and_client = loop, client
        return self._loop_and_client[1]

    def _get_client_arguments(self) -> Json:
        if self._base_url:  # OPENAI_API_KEY must not be sent to another server
            return {"base_url": self._base_url, "api_key": self._api_key or "none"}
        base_url = os.environ.get("OPENAI_BASE_URL") or None
        fallback_key = "none" if base_url else None  # a custom server may need no key
        variable = "OPENAI_API_KEY"
        if not base_url and (provider := _get_hosted_provider(self.model)):
            variable, base_url = provider
        if not (api_key := self._api_key or os.environ.get(variable) or fallback_key):
            raise ModelError(
                f"{self.model} needs a key: set {variable}, pass client= or base_url=, "
                "or omit model= to use the embedded model."
            )
        return {"base_url": base_url, "api_key": api_key}

    def create_completion(self, request: Json, record_call: Callable[[], Any]) -> Effect:
        """Return an effect that sends `request` inside the context manager `record_call()`."""
        # Other fields go in extra_body, so that any SDK version accepts server-specific options.
        arguments = {key: request[key] for key in _SDK_ARGUMENTS if key in request}
        extra_body = {key: value for key, value in request.items() if key not in arguments}
        arguments["extra_body"] = extra_body

        def run() -> Any:
            with record_call():
                return resolve_awaitable(
                    self.get_sync_client().chat.completions.create(**arguments)
                )

        async def arun() -> Any:
            with record_call():
                return await _call_async(
                    self._get_async_client().chat.completions.create, **arguments
                )

        return Effect(run, arun)

    def send_side_call(self, request: Json) -> str:
        """Return the answer to a side call, such as a summarizer's. It may name another model."""
        model_name = request.get("model") or self.model
        client = self._get_side_client(model_name)
        client.connect()
        request = request | {"model": model_name if client is self else client.model}
        request = reasoning.remove_unsupported_max_tokens(request)
        with client.convert_errors():
            response = client.create_completion(request, nullcontext).run()
            return str(response.choices[0].message.content or "")

    def _get_side_client(self, model: str) -> ModelClient:
        """Return the client for `model`. The API key is shared only within one provider."""
        if model == self.model or (self._has_explicit_server and not local.is_local_model(model)):
            return self
        is_same_provider = _get_hosted_provider(model) == _get_hosted_provider(self.model)
        api_key = self._api_key if is_same_provider else None
        return self._side_clients.setdefault(model, ModelClient(model, api_key=api_key))

    @property
    def _server_description(self) -> str:
        if self.is_embedded:
            return "The embedded model"
        url = getattr(self._user_client or self._sync_client, "base_url", None)
        if url is None or isinstance(url, str):
            return "The server"
        return f"The server at {url.scheme}://{url.netloc.decode()}{url.path.rstrip('/')}"

    def convert_errors(self) -> AbstractContextManager[None]:
        """Return a context manager that converts SDK errors to ModelError."""
        return convert_sdk_errors(self._server_description)


def _get_hosted_provider(model: str) -> tuple[str, str] | None:
    return _HOSTED_PROVIDERS.get(model.partition("-")[0])


def create_method_effect(function: Callable[..., Any], *args: Any) -> Effect:
    """Return an effect that calls a method of a sync or an async SDK object."""
    return Effect(lambda: resolve_awaitable(function(*args)), partial(_call_async, function, *args))


async def _call_async(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    if inspect.iscoroutinefunction(inspect.unwrap(function)):
        return await function(*args, **kwargs)
    result = await asyncio.to_thread(function, *args, **kwargs)
    return await result if inspect.isawaitable(result) else result
