import gzip
import json
import re
import zipfile
from pathlib import Path

import pytest

from context_lab.errors import BadInput
from context_lab.importers import FORMATS, files, json_stream, loader, read_calls, transcript
from tests.importers.logs import LOGS, REQUEST, save_log

for_each_log = pytest.mark.parametrize("records", LOGS.values(), ids=LOGS)
LINE = json.dumps(REQUEST) + "\n"


def read_call_fields(path, problems=None):
    calls = read_calls(path, problems)
    return [(call.id, call.labels.thread, call.request, call.response, call.time) for call in calls]


def write_file(content, name="saved.json"):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return name


def to_json_lines(records, **options):
    return "".join(json.dumps(record, **options) + "\n" for record in records)


FILE_ENCODINGS = {
    "byte order mark": lambda records: "\ufeff" + to_json_lines(records),
    "joined files": lambda records: "".join(
        "\ufeff" + to_json_lines([record]) for record in records
    ),
    "crlf": lambda records: to_json_lines(records).replace("\n", "\r\n"),
    "blank lines": lambda records: "\n \n" + to_json_lines(records).replace("\n", "\n\n\t"),
    "no last newline": lambda records: to_json_lines(records).rstrip(),
    "pretty": lambda records: to_json_lines(records, indent=2),
    "sorted, unescaped": lambda records: to_json_lines(records, sort_keys=True, ensure_ascii=False),
    "one array": lambda records: json.dumps(records, indent=4),
    "gzip": lambda records: gzip.compress(to_json_lines(records).encode()),
}


@for_each_log
@pytest.mark.parametrize("saved", FILE_ENCODINGS.values(), ids=FILE_ENCODINGS)
def test_file_name_and_formatting_do_not_affect_the_calls(records, saved):
    expected, problems = read_call_fields(save_log(*records)), []
    assert expected
    assert read_call_fields(write_file(saved(records), "Copy Of Log.TXT"), problems) == expected
    assert problems == []


@for_each_log
def test_a_document_too_large_to_parse_at_once_gives_the_same_calls(records, monkeypatch):
    expected, problems = read_call_fields(save_log(*records)), []
    monkeypatch.setattr(json_stream, "CHUNK_LENGTH", 1)
    monkeypatch.setattr(json_stream, "MAX_UNSPLIT_LENGTH", 8)
    assert read_call_fields(write_file(json.dumps(records)), problems) == expected
    assert problems == []


@for_each_log
def test_broken_lines_and_unknown_records_lose_nothing_else(records):
    expected, problems = read_call_fields(save_log(*records)), []
    noise = '{"type": "novelty"}\n{"cut": "sho\nplain words\n'
    log = "".join(to_json_lines([record]) + noise for record in records) + '{"still": ["being wri'
    assert read_call_fields(write_file(log), problems) == expected
    assert problems[0].startswith("saved.json, line 2: skipped a record of unknown type 'novelty'")
    assert problems[1].startswith("saved.json, line 3: skipped a record: it is not valid JSON")


def test_a_last_line_still_being_written_is_reported_and_read_next_time():
    problems = []
    before = read_call_fields(write_file(LINE + LINE[:70]), problems)
    assert problems == [
        "saved.json, line 2: skipped a record: "
        "it is incomplete: the file is cut short or still being written"
    ]
    after = read_call_fields(write_file(LINE * 2))
    assert (len(before), len(after)) == (2, 4)
    assert after[:2] == before


@pytest.mark.parametrize("indent", [None, 2])
def test_a_truncated_array_yields_its_complete_items(indent):
    problems = []
    assert (
        len(read_call_fields(write_file(json.dumps([REQUEST] * 3, indent=indent)[:-40]), problems))
        == 4
    )
    assert len(problems) == 1


def test_a_broken_item_of_an_indented_array_loses_only_itself():
    text = json.dumps([REQUEST, {"bad": "HERE"}, REQUEST], indent=2).replace('"HERE"', "?")
    problems = []
    assert len(read_call_fields(write_file(text), problems)) == 4
    assert len(problems) == 1


def test_a_line_in_another_encoding_is_skipped_rather_than_misread():
    latin = json.dumps(REQUEST, ensure_ascii=False).encode("cp1252") + b"\n"
    problems = []
    assert len(read_call_fields(write_file(latin + LINE.encode()), problems)) == 2
    assert problems == ["saved.json, line 1: skipped a record: it is not UTF-8 text"]


def test_truncated_gzip_yields_its_complete_records():
    compressed = gzip.compress(LINE.encode()) + gzip.compress(LINE.encode())[:30]
    problems = []
    assert len(read_call_fields(write_file(compressed), problems)) == 2
    assert "damaged or ends early" in problems[0]


def test_a_directory_is_read_recursively_and_unsupported_files_are_reported():
    save_log(REQUEST, name="logs/a/b/one.jsonl")
    save_log(REQUEST, name="logs/copy.jsonl")
    save_log(*LOGS["codex"], name="logs/.git/hidden.jsonl")
    save_log(*LOGS["atif"], name="logs/two.json")
    write_file(b"\x89PNG\r\n\x00\xff", "logs/picture.png")
    problems = []
    sources = [call.labels.source for call in read_calls("logs", problems)]
    assert sources == ["copy.jsonl"] * 2 + ["two.json"] * 2
    assert problems == ["picture.png: not in a supported format"]


def test_a_zip_archive_is_read_member_by_member():
    with zipfile.ZipFile("logs.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.json", LINE)
        archive.writestr("b.jsonl", to_json_lines(LOGS["codex"]))
    assert len(read_call_fields("logs.zip")) == 4


@pytest.mark.parametrize(
    "content", ["", "a,b\n1,2\n", '{"name": "x", "data": [1]}', "[]", LINE.encode("utf-16")]
)
def test_an_unsupported_file_names_the_supported_formats(content):
    with pytest.raises(BadInput, match=r"saved\.json holds nothing in a supported format") as error:
        read_call_fields(write_file(content))
    assert all(name in str(error.value) for name in FORMATS)
    assert "\n" not in str(error.value)


def test_a_missing_path_and_an_empty_directory_are_rejected():
    with pytest.raises(BadInput, match="no file or directory"):
        read_call_fields("nowhere")
    Path("empty").mkdir()
    with pytest.raises(BadInput, match="nothing in a supported format"):
        read_call_fields("empty")


@pytest.mark.parametrize("depth", [101, 200_000])
def test_a_record_nested_past_the_limit_is_skipped(depth):
    problems = []
    deep = '{"a":' * depth + "1" + "}" * depth + "\n"
    assert len(read_call_fields(write_file(deep + LINE), problems)) == 2
    assert problems == [
        "saved.json, line 1: skipped a record: it is nested over 100 deep, the limit"
    ]


def test_a_record_past_the_size_limit_is_refused(monkeypatch):
    monkeypatch.setattr(json_stream, "MAX_RECORD_LENGTH", 2_000_000)
    with pytest.raises(BadInput, match="a record is over 2 MB"):
        read_call_fields(write_file(json.dumps({"messages": "x" * 5_000_000})))


def test_a_gzip_bomb_is_refused_before_it_is_unpacked(monkeypatch):
    monkeypatch.setattr(files, "RATIO_EXEMPT_BYTES", 1 << 20)
    with pytest.raises(BadInput, match="over 500 times its size"):
        read_call_fields(write_file(gzip.compress(b" " * 10_000_000) * 1000))


def test_problems_are_limited_and_contain_no_terminal_escapes():
    problems = []
    read_call_fields(save_log(REQUEST, *({"type": f"\x1b[2J{i}"} for i in range(500))), problems)
    assert len(problems) == 21
    assert re.fullmatch(r".*other problems \(480 times\)", problems[-1])
    assert "\x1b" not in "".join(problems)


def test_a_syntax_error_is_reported_with_its_line_number():
    with pytest.raises(BadInput, match=r"line 3: skipped a record: it is not valid JSON"):
        read_call_fields(write_file('{\n "model": "m",\n "messages": oops\n}'))


def test_reading_stops_after_too_many_unknown_records(monkeypatch):
    monkeypatch.setattr(loader, "MAX_CONSECUTIVE_UNKNOWN_RECORDS", 10)
    problems = []
    assert len(read_call_fields(write_file(LINE + "{}\n" * 50 + LINE), problems)) == 2
    assert "over 10 records in a row are unknown" in problems[-1]


def test_a_list_past_the_limit_is_skipped(monkeypatch):
    monkeypatch.setattr(transcript, "MAX_MESSAGES", 4)
    problems = []
    assert len(read_call_fields(save_log(*LOGS["requests"]), problems)) == 1
    assert problems == ["log.jsonl, line 1: skipped a list of over 4 messages, the limit"]
