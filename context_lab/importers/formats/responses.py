"""Responses that were saved without their requests."""

from collections.abc import Iterator

from context_lab.core import Call, Json
from context_lab.importers.apis import CHAT_API, find_response_api
from context_lab.importers.base import Importer
from context_lab.importers.call_builder import CallBuilder


class ResponseImporter(Importer):
    """Imports each response as a call with an empty request."""

    name = "responses alone"
    rank = 10

    def can_import(self, record: Json) -> bool:
        return find_response_api(record) is not None

    def import_record(self, record: Json) -> Iterator[Call]:
        self.context.report_problem("a response has no request, so all of its input is unseen")
        api = find_response_api(record) or CHAT_API
        yield CallBuilder(self.context).build_response_only_call(api, record)
