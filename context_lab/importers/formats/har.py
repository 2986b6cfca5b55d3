"""HTTP archives (HAR). Headers, cookies and queries are not imported: they contain API keys."""

import base64
import zlib
from collections.abc import Iterator
from urllib.parse import urlsplit

from context_lab.core import Call, Json
from context_lab.importers.base import Importer
from context_lab.importers.call_builder import CallBuilder
from context_lab.importers.context import ImportContext
from context_lab.importers.files import GZIP_SIGNATURE
from context_lab.importers.json_stream import MAX_RECORD_LENGTH
from context_lab.importers.normalize.values import (
    as_dict,
    decode_embedded_json,
    exceeds_max_depth,
    parse_count,
    parse_number,
    parse_timestamp,
)
from context_lab.providers import APIS
from context_lab.providers.api import Api
from context_lab.providers.routing import decode_response, match_api_path

_UNSUPPORTED_API_PATHS = (
    "generatecontent",
    "/converse",
    "/converse-stream",
    "/api/chat",
    "-stream",
)


class HarImporter(Importer):
    """Imports each POST to a supported model API as a call."""

    name = "HAR"
    container_keys = ("log", "entries")

    def __init__(self, context: ImportContext):
        super().__init__(context)
        self._call_builder = CallBuilder(context)

    def can_import(self, record: Json) -> bool:
        return "startedDateTime" in record and "url" in record["request"]

    def import_record(self, record: Json) -> Iterator[Call]:
        url = urlsplit(record["request"]["url"])
        post_data = as_dict(record["request"].get("postData"))
        if record["request"].get("method", "POST").upper() != "POST":
            return
        body = as_dict(_decode_body(post_data).decode(errors="replace"))
        api, request = _match_api(url.path, body)
        if api and api.is_model_request(request):
            host = url.netloc.rpartition("@")[2]
            yield self._build_call(api, request, record, f"{url.scheme}://{host}{url.path}")
        elif api and not request:
            self.context.report_problem("skipped a call whose request body was not saved")
        elif url.path.lower().endswith(_UNSUPPORTED_API_PATHS):
            self.context.report_problem(
                "skipped a call to a model API that Context Lab does not read"
            )

    def _build_call(self, api: Api, request: Json, entry: Json, endpoint: str) -> Call:
        http_response = as_dict(entry.get("response"))
        try:
            body = _decode_body(as_dict(http_response.get("content")))
            response, is_complete = decode_response(api.name, body)
        except ValueError, TypeError, zlib.error:
            response, is_complete = None, False
        status = parse_count(http_response.get("status")) or None
        duration_ms = parse_number(entry.get("time"))
        is_error = (status or 0) >= 400
        if response is None or _is_undecodable(response) or exceeds_max_depth(response):
            self.context.report_problem(
                "a response was not saved, or is in an encoding other than gzip"
            )
            response, is_complete = None, False
        return self._call_builder.build_call(
            api,
            request,
            response,
            time=parse_timestamp(entry["startedDateTime"]),
            endpoint=endpoint,
            latency=None if duration_ms is None else duration_ms / 1000,
            http_status=status,
            is_complete=is_complete or is_error,
        )


def _match_api(path: str, body: Json) -> tuple[Api | None, Json]:
    """Return the API of `path`, and the request, with its model if only `path` names it."""
    for api in APIS.values():
        if request := api.parse_hosted_request(path, body):
            return api, request
    name = match_api_path(path)
    return APIS[name] if name else None, body


def _is_undecodable(response: Json) -> bool:
    """Return whether `response` is the error that `decode_response` makes of a binary body."""
    return response.keys() == {"error"} and "\ufffd" in str(response["error"])


def _decode_body(content: Json) -> bytes:
    """Return the body's bytes. Polly.JS saves compressed chunks in base64, formerly in hex."""
    text = content.get("text") or ""
    # 1f8b is the gzip signature.
    is_hexadecimal = content.get("_isBinary") or text.startswith('["1f8b')
    if content.get("encoding") != "base64" and not is_hexadecimal:
        return str(text).encode(errors="replace")
    chunks = decode_embedded_json(text)
    decode = bytes.fromhex if is_hexadecimal else base64.b64decode
    data = b"".join(map(decode, chunks if isinstance(chunks, list) else [text]))
    if not data.startswith(GZIP_SIGNATURE):
        return data
    # Adding 16 to the window bits selects the gzip format.
    return zlib.decompressobj(16 + zlib.MAX_WBITS).decompress(data, MAX_RECORD_LENGTH)
