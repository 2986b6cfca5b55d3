"""The quick start and the lessons, copied and run as a learner would."""

import ast
import gzip
import json
import re
import sys
from importlib import import_module
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

import context_lab as cl
from context_lab import local
from context_lab.commands.lessons import NOTEBOOKS_DIRECTORY

NOTEBOOKS = sorted(path.name for path in NOTEBOOKS_DIRECTORY.glob("*.ipynb"))
QUICK_START, *LESSONS = NOTEBOOKS

# Sets each control of the latest view to each of its extremes, as a move in the browser would.
MOVE_CONTROLS = """
from context_lab import views
from context_lab.views.registry import build_result_page
from context_lab.views.page import Controls

[panel] = [part for part in build_result_page(shown[-1]).parts if isinstance(part, Controls)]
start, pages = {control.name: control.value for control in panel.controls}, set()
for control in panel.controls:
    for value in control.options or (control.range or (False, True))[:2]:
        if control.name != "smart_context":  # the tuner's own, which fetches the embedder
            moved = panel.on_change(start | {control.name: value})
            pages.add(repr([views.text(type(moved)(parts=moved.parts[1:]), save_text=True)]))
assert len(pages) > 1, "no control changes anything"
"""
WATCH_VIEWS = """
import context_lab as cl
from context_lab.teaching import controls
shown, show = [], cl.show
cl.show = controls.show = lambda result, **options: shown.append(result) or show(result, **options)
"""


def select_by_overlap(question, messages):
    words = lambda text: set(re.findall(r"\w{4,}", text.lower()))  # noqa: E731
    return max(messages, key=lambda message: len(words(message) & words(question)))


# By lesson: a right answer, and then wrong ones.
ANSWERS = {
    1: [987, 81, 10_668, "convert_currency"],
    2: [1955, 1954, 2000, -1],
    3: [[1, 3, 4, 5, 2], [1, 2, 3, 4, 5], [2, 3, 4, 5, 1], [1, 1, 1, 1, 2], 12345],
    4: [["find_trains", "find_hotels"], ["find_hotels"], ["e"], []],
    5: [
        {"strategy": "truncate", "budget": 1200},
        *({"history_limit": 8}, {"history_limit": 0}, {}, {"budgte": 900}, "truncate"),
    ],
    6: [
        select_by_overlap,
        lambda question, messages: messages[-1],
        lambda *arguments: "Biscuit",
        "choose",
    ],
    7: [
        "A certificate expired, the monitor missed it, and 212 orders were lost.",
        *("A certificate expired.", "The certificate, the monitor and 212 orders. " * 5, 212),
    ],
    8: [
        cl.Config(budget=600),
        *({"history_limit": 6}, {"history_limit": 6, "pinned": ["4821"]}, {"budget": 100}, 600),
    ],
}


@pytest.fixture
def course(monkeypatch):
    monkeypatch.syspath_prepend(NOTEBOOKS_DIRECTORY)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    return import_module("course")


def read_notebook(name):
    return nbformat.read(NOTEBOOKS_DIRECTORY / name, 4)


def run_notebook(notebook, directory):
    resources = {"metadata": {"path": str(directory)}}
    NotebookClient(notebook, timeout=600, resources=resources).execute()
    return notebook


def get_printed_text(cell):
    outputs = cell.get("outputs", ())
    return "".join(out.get("text") or out.data.get("text/plain", "") for out in outputs)


def find_tagged_cells(notebook, tag):
    return [cell for cell in notebook.cells if tag in cell.metadata.get("tags", ())]


def test_the_quick_start_records_a_real_loop(monkeypatch):
    monkeypatch.setenv("CONTEXT_LAB_MODEL", local.SMALLEST_MODEL)
    run_notebook(read_notebook(QUICK_START), cl.lessons("class"))
    trace = cl.Lab().traces[0]
    assert len(trace) >= 4
    assert all(window.reported_tokens and window.budget == 750 for window in trace)


@pytest.mark.parametrize("name", LESSONS)
def test_a_lesson_runs_with_no_download_and_creates_no_file(name, monkeypatch):
    for variable in ("HF_HOME", "CONTEXT_LAB_CACHE"):
        monkeypatch.setenv(variable, str(Path("downloads").resolve()))
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    directory, notebook = cl.lessons("class"), read_notebook(name)
    before = set(Path().rglob("*"))
    for cell in find_tagged_cells(notebook, "control"):
        index = notebook.cells.index(cell) + 1
        notebook.cells.insert(index, nbformat.v4.new_code_cell(MOVE_CONTROLS))
    notebook.cells.insert(0, nbformat.v4.new_code_cell(WATCH_VIEWS))
    run_notebook(notebook, directory)
    [exercise] = find_tagged_cells(notebook, "exercise")
    assert get_printed_text(exercise).startswith("Not yet")
    assert f"check({LESSONS.index(name) + 1}, answer)" in exercise.source
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert [output.text for output in outputs if output.get("name") == "stderr"] == []
    assert set(Path().rglob("*")) == before


@pytest.mark.parametrize("name", LESSONS)
def test_a_lesson_asks_for_a_prediction_before_its_control(name):
    notebook = read_notebook(name)
    [control, *_] = find_tagged_cells(notebook, "control")
    assert "**Predict.**" in notebook.cells[notebook.cells.index(control) - 1].source


@pytest.mark.parametrize("name", NOTEBOOKS)
def test_a_notebook_ships_unrun_and_its_links_resolve(name):
    notebook = read_notebook(name)
    nbformat.validate(notebook)
    assert not any(cell.get("outputs") for cell in notebook.cells)
    links = re.findall(r"\]\((?!https:)([^)]+)\)", "\n".join(c.source for c in notebook.cells))
    assert [link for link in links if not (NOTEBOOKS_DIRECTORY / link).exists()] == []


@pytest.mark.parametrize("lesson", range(1, 9))
def test_an_exercise_accepts_only_the_correct_answer(lesson, course, capsys):
    for answer in ANSWERS[lesson]:
        course.check(lesson, answer)
    right, *wrong = capsys.readouterr().out.splitlines()
    assert right.startswith("Right.")
    assert [line[:10] for line in wrong] == ["Not quite."] * (len(ANSWERS[lesson]) - 1)


def test_the_recordings_are_small_runs_of_the_default_model_that_name_no_machine(course):
    stories = import_module("course.stories")
    for path in NOTEBOOKS_DIRECTORY.glob("course/recordings/*"):
        story, text = path.name.split(".")[0], gzip.decompress(path.read_bytes()).decode()
        assert callable(getattr(stories, f"record_{story}"))
        assert path.stat().st_size < 20_000
        assert not re.search(r"127\.0\.0\.1|localhost|/(tmp|home|root|Users)/", text)
        for calls in json.loads(text)["traces"].values():
            assert {call["request"]["model"] for call in calls} == {local.DEFAULT_MODEL}
            assert all(call["response"]["usage"]["prompt_tokens"] for call in calls)


def test_a_story_is_recorded_with_its_experiments_outside_the_learners_lab(course, monkeypatch):
    recordings, stories = import_module("course.story_recordings"), import_module("course.stories")
    monkeypatch.setenv("CONTEXT_LAB_MODEL", local.SMALLEST_MODEL)
    monkeypatch.setattr(recordings, "RECORDINGS_DIRECTORY", Path())

    def record_short_story():
        agent = cl.Agent("Be brief.", history_limit=0, options={"max_tokens": 6})
        with cl.trace("door"):
            agent.run("My code is 4821.")
            trace = agent.run("What is my code?").trace
        fork = cl.fork(trace[-1], restore="4821", name="restored")
        results.update(fork=fork, why=cl.why(fork.trace[-1]))
        return results

    results = {}
    monkeypatch.setattr(stories, "record_forgot", record_short_story)
    recordings.update_recording("forgot")
    reloaded = course.recording("forgot")
    assert [window.model for window in reloaded["door"]] == [local.SMALLEST_MODEL] * 2
    assert (reloaded.fork.answer, reloaded.fork.parent.step) == (results["fork"].answer, 1)
    assert reloaded.why.heat == results["why"].heat
    assert [path.name for path in Path().iterdir()] == ["forgot.json.gz"]


def test_the_lessons_import_only_documented_modules():
    manual = "".join(
        path.read_text("utf-8") for path in Path(__file__).parents[1].glob("docs/*.md")
    )
    sources = [path.read_text("utf-8") for path in NOTEBOOKS_DIRECTORY.glob("course/*.py")]
    for name in LESSONS:
        sources += [cell.source for cell in read_notebook(name).cells if cell.cell_type == "code"]
    nodes = (node for source in sources for node in ast.walk(ast.parse(source)))
    modules = {node.module or "" for node in nodes if isinstance(node, ast.ImportFrom)}
    package_modules = {module for module in modules if module.startswith("context_lab")}
    assert "context_lab.teaching" in package_modules
    assert {module for module in package_modules if module not in manual} == set()


def test_lessons_updates_support_code_and_keeps_the_learners_files():
    directory = cl.lessons("class")
    for name in LESSONS[0], "course/billing.py":
        (directory / name).write_text("edited", "utf-8")
    cl.lessons("class")
    cl.lessons("class")
    assert (directory / LESSONS[0]).read_text("utf-8") == "edited"
    assert "def bill" in (directory / "course/billing.py").read_text("utf-8")
    [backup] = directory.glob("course-backup-*/*")
    assert (backup.name, backup.read_text("utf-8")) == ("billing.py", "edited")
