"""Resolves an experiment's model and client. A paid provider is never used by default."""

import sys
import time
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from uuid import uuid4

from context_lab import local
from context_lab.agent.effects import resolve_awaitable
from context_lab.agent.model_client import ModelClient
from context_lab.agent.sdk_errors import convert_sdk_errors
from context_lab.agent.tool_execution import replace_surrogates
from context_lab.capture import collect_calls, get_current_labels
from context_lab.config import Config
from context_lab.core import Call, Json, Usage, Window
from context_lab.core.redaction.credentials import map_texts
from context_lab.errors import BadInput
from context_lab.experiments.spend_limit import Spending, SpendLimiter
from context_lab.providers import APIS, WindowBuilder, catalog
from context_lab.providers.detection import DEFAULT_API_NAME, select_api

_DEFAULT_OUTPUT_TOKENS = 500  # used without an explicit limit or a recorded reply


class ExperimentModel:
    """The model that one experiment calls. Nothing is loaded before the first call."""

    def __init__(self, window: Window, model: Any, client: Any, paid: bool, config: Config):
        if client is not None and not hasattr(client, "post"):
            type_name = type(client).__name__
            raise BadInput(f"client must be an openai or anthropic client, not {type_name}.")
        self._window, self._user_client, self._config = window, client, config
        self._has_explicit_model = model is not None
        self.model, self.is_embedded = _resolve_model(window, model, client)
        self.is_authorized = self.is_embedded or client is not None or paid
        self.api = self._select_api()
        self._builder = WindowBuilder(config)

    def _select_api(self) -> str:
        if self.is_embedded:
            return DEFAULT_API_NAME
        explicit_model = self.model if self._has_explicit_model else None
        return select_api(self._window.api, client=self._user_client, model=explicit_model)

    def estimate_call(self, input_tokens: int, output_tokens: int | None = None) -> Spending:
        """Estimate one uncached call. `output_tokens` defaults to that of the recorded reply."""
        if self.is_embedded:
            return Spending(1, input_tokens, 0.0)
        window = self._window
        output_tokens = output_tokens or window.usage.output or _DEFAULT_OUTPUT_TOKENS
        provider = window.provider if self.model == window.model else None
        usage, prices = Usage(input_tokens, output=output_tokens), self._config.prices
        cost = catalog.compute_cost(self.model, usage, provider=provider, overrides=prices)
        return Spending(1, input_tokens, cost)

    def check_authorized(self, limiter: SpendLimiter) -> None:
        """Raise BadInput, with the estimate, unless the user has agreed to call this model."""
        if not self.is_authorized:
            raise BadInput(
                f"{limiter.describe_estimate(self.model)} Nothing was sent: pass client= or "
                'paid=True (--paid) to continue, or model="local" (--model local) for the embedded '
                "model."
            )
        if self._window.labels.partial:
            warning = "The log omits part of this step's request, so that part is not sent."
            print(warning, file=sys.stderr)

    def send_request(self, request: Json, limiter: SpendLimiter, estimate: Spending) -> Window:
        """Make one call within the limits of `limiter`, and return its window."""
        limiter.check_limits(estimate)
        client, start_time = self._client, time.time()
        with collect_calls() as calls, convert_sdk_errors(self._server_description):
            response = self._post_json(client, APIS[self.api].sdk_path, request)
        uncaptured_call = Call(
            self.api, request, response, uuid4().hex, start_time, labels=get_current_labels()
        )
        answered = self._builder.build_window(calls[-1] if calls else uncaptured_call)
        cost = estimate.cost if answered.cost is None else answered.cost
        limiter.record_call(Spending(1, answered.tokens, cost))
        return answered

    def score_text(
        self, request: Json, prefix: str, text: str, limiter: SpendLimiter, input_tokens: int
    ) -> float:
        """Return the embedded model's log-probability of `text` in a reply after `prefix`."""
        limiter.check_limits(estimate := self.estimate_call(input_tokens))
        client, body = self._client, {"request": request, "given": prefix, "text": text}
        with convert_sdk_errors(self._server_description):
            score = float(self._post_json(client, "/score", body)["log_probability"])
        limiter.record_call(estimate)
        return score

    @staticmethod
    def _post_json(client: Any, path: str, body: Json) -> Json:
        # `post` sends the request unchanged, whichever fields this SDK version knows.
        response = client.post(path, body=map_texts(body, replace_surrogates), cast_to=object)
        response = resolve_awaitable(response)
        if not isinstance(response, dict):
            raise ValueError("it is not JSON")
        return response

    @property
    def _server_description(self) -> str:
        return "The embedded model" if self.is_embedded else f"The server for {self.model}"

    @cached_property
    def _client(self) -> Any:
        if self.is_embedded:
            return local.connect(self.model).client()
        if self._user_client is not None:
            return self._user_client
        api = APIS[self.api]
        if api.uses_openai_sdk:  # the model's name selects the provider and its key
            client = ModelClient(self.model).get_sync_client()
        else:
            api.validate_credentials()
            client = api.create_client()
        recorded_host = urlsplit(self._window.call.endpoint or "").hostname
        if recorded_host and not self._has_explicit_model and recorded_host != client.base_url.host:
            raise BadInput(
                f"This step went to {recorded_host}, and the default client goes to "
                f"{client.base_url.host}. Pass client= for the one that you mean."
            )
        return client


def _resolve_model(window: Window, model: Any, client: Any) -> tuple[str, bool]:
    """Return the model's name, and whether it is the embedded model."""
    if client is not None:
        for endpoint in local.get_running_endpoints():
            if str(client.base_url).rstrip("/") == endpoint.base_url:
                return endpoint.model, True
        if not (name := model or window.model):
            raise BadInput("This window names no model: pass model= as well as client=.")
        return str(name), False
    if model is not None or window.model is None:
        is_local = local.is_local_model(model)
        return (local.resolve_model_name(model) if is_local else str(model)), is_local
    return window.model, _is_available_locally(window.model)


def _is_available_locally(name: str) -> bool:
    """Return whether `name` is a local model. A name from a log must not cause a download."""
    loaded = [
        local.resolve_model_name(),
        *(endpoint.model for endpoint in local.get_running_endpoints()),
    ]
    is_file = name.lower().endswith(".gguf") and Path(name).expanduser().is_file()
    return name in (*loaded, "local", local.DEFAULT_MODEL, local.SMALLEST_MODEL) or is_file
