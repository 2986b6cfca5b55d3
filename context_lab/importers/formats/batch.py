"""Batch files of OpenAI, Anthropic and compatible APIs, joined on `custom_id`."""

from collections.abc import Iterator
from dataclasses import dataclass
from difflib import SequenceMatcher
from pathlib import PurePosixPath

from context_lab.core import Call, Json
from context_lab.importers.apis import find_response_api
from context_lab.importers.base import MALFORMED_RECORD_ERRORS, Importer
from context_lab.importers.call_builder import CallBuilder
from context_lab.importers.context import ImportContext
from context_lab.importers.normalize.values import (
    as_dict,
    get_first_value,
    parse_count,
    parse_timestamp,
)
from context_lab.importers.schemas import build_request, build_transcript, find_messages
from context_lab.importers.spool import Spool, SpoolLocation
from context_lab.importers.transcript import split_transcript

_PAYLOAD_KEYS = ("body", "params", "response", "result", "error")


@dataclass(frozen=True)
class _BatchFile:
    source: str
    lines: dict[tuple[str, int], SpoolLocation]  # by `custom_id` and its occurrence index


class BatchImporter(Importer):
    """Joins the lines of batch input files with those of output and error files."""

    name = "batch files, input and output"

    def __init__(self, context: ImportContext):
        super().__init__(context)
        self._spool, self._call_builder = Spool(), CallBuilder(context)
        self._inputs: list[_BatchFile] = []
        self._outputs: list[_BatchFile] = []

    def can_import(self, record: Json) -> bool:
        return (
            "custom_id" in record
            and "messages" not in record
            and not record.keys().isdisjoint(_PAYLOAD_KEYS)
        )

    def import_record(self, record: Json) -> tuple[()]:
        files = self._inputs if get_first_value(record, "body", "params") else self._outputs
        if not files or files[-1].source != self.context.source:
            files.append(_BatchFile(self.context.source, {}))
        custom_id = str(record["custom_id"])
        key = custom_id, self.context.count_occurrence(f"{files is self._inputs} {custom_id}")
        files[-1].lines[key] = self._spool.write_value(record)
        return ()

    def finish_import(self) -> Iterator[Call]:
        file_pairs = [(output, self._find_input_file(output)) for output in self._outputs]
        for file in self._inputs:
            self.context.start_file(file.source)
            outputs = [output for output, input_file in file_pairs if input_file is file]
            for key, location in file.lines.items():
                matches = (output.lines.pop(key) for output in outputs if key in output.lines)
                output_location = next(matches, None)
                yield from self._import_line_pair(key[0], location, output_location)
        for file in self._outputs:
            self.context.start_file(file.source)
            for key, location in file.lines.items():
                self.context.report_problem(
                    "a result has no request: import the directory that contains both files"
                )
                yield from self._import_line_pair(key[0], None, location)

    def _find_input_file(self, output: _BatchFile) -> _BatchFile | None:
        """Return the most similar input file, because batches reuse ids such as request-1."""
        candidates = (
            file for file in self._inputs if not output.lines.keys().isdisjoint(file.lines)
        )
        return max(candidates, key=lambda file: _score_similarity(file, output), default=None)

    def _import_line_pair(
        self,
        custom_id: str,
        input_location: SpoolLocation | None,
        output_location: SpoolLocation | None,
    ) -> Iterator[Call]:
        lines: list[Json] = [
            self._spool.read_value(location) if location else {}
            for location in (input_location, output_location)
        ]
        try:
            yield from self._build_calls(custom_id, *lines)
        except MALFORMED_RECORD_ERRORS as error:
            self.context.report_malformed_record(self.name, error)

    def _build_calls(self, custom_id: str, input_line: Json, output_line: Json) -> Iterator[Call]:
        body = as_dict(get_first_value(input_line, "body", "params"))
        messages = None if "embeddings" in str(input_line.get("url")) else find_messages(body)
        response, http_status = _parse_output_line(output_line)
        response_api = find_response_api(response)
        if messages is None:
            if response and response_api and not input_line:
                yield self._call_builder.build_response_only_call(response_api, response, custom_id)
            else:
                self.context.report_problem("skipped a line that is not a model call")
            return
        calls = list(split_transcript(self.context, build_transcript(body, messages, custom_id)))
        if not output_line:
            yield from calls
            return
        # Earlier replies are few-shot examples, which were not billed as separate calls.
        request_api, request = build_request(body, messages)
        yield self._call_builder.build_call(
            response_api or request_api,
            request,
            response,
            calls[-1].labels.replace(partial=False, extra={"batch": True}),
            id=calls[-1].id,
            time=parse_timestamp(get_first_value(response or {}, "created", "created_at")),
            http_status=http_status,
        )


def _score_similarity(
    input_file: _BatchFile, output: _BatchFile
) -> tuple[bool, bool, float, float]:
    """Return a sort key that is highest for the input file that produced `output`."""
    shared_count = len(input_file.lines.keys() & output.lines.keys())
    is_same_directory = (
        PurePosixPath(input_file.source).parent == PurePosixPath(output.source).parent
    )
    name_similarity = SequenceMatcher(None, input_file.source, output.source).ratio()
    return (
        shared_count == len(output.lines),
        is_same_directory,
        shared_count / len(input_file.lines),
        name_similarity,
    )


def _parse_output_line(line: Json) -> tuple[Json | None, int | None]:
    """Return the response or error body of an output `line`, and its HTTP status."""
    response, result = as_dict(line.get("response")), as_dict(line.get("result"))
    body = as_dict(response.get("body") or result.get("message"))
    if not body and line:
        error = as_dict(line.get("error") or result.get("error"))
        body = {"error": error.get("error") or error or {"message": result.get("type", "failed")}}
    return body or None, parse_count(response.get("status_code"))
