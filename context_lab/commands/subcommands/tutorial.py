"""The tutorial subcommands: demo, sample, ask and lessons."""

import signal
import subprocess
import sys
from argparse import Namespace
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from context_lab.capture.labels import trace
from context_lab.commands.context import CommandContext
from context_lab.commands.lessons import DEFAULT_LESSONS_DIRECTORY, lessons
from context_lab.commands.registry import (
    MODEL_OPTION,
    define_argument,
    define_flag,
    register_command,
)
from context_lab.core import Trace
from context_lab.lab import Lab


@register_command("demo", MODEL_OPTION, accepts_settings=True)
def run_demo(context: CommandContext, args: Namespace) -> Trace:
    """Run a support conversation on the embedded model, until it has to compact."""
    from context_lab.agent import demo

    lab, config = context.select_lab(args), context.build_config(args)
    settings = {name: getattr(config, name) for name in config.explicit_settings}
    name = _find_unused_name("demo", lab)
    with (
        context.show_live_trace(lab, name),
        lab.record(),
        trace(name),
        redirect_stdout(sys.stderr if context.json_output else sys.stdout),
    ):
        demo.demo(args.model, echo=True, **settings)
    if not context.shell:
        db = f" --db {lab.path}" if args.db else ""
        context.epilogue = (
            f"To open it in JupyterLab, run `{_relativize_path(Path(sys.executable))} -m "
            "jupyterlab` here, and in a notebook:\n"
            f"    %load_ext context_lab\n    %context show {name}{db}"
        )
    return lab.trace(name)


@register_command("sample")
def load_sample(context: CommandContext, args: Namespace) -> Trace:
    """Load the bundled recording of the demo. It needs no model download."""
    from context_lab.agent.demo import load_sample_calls
    from context_lab.storage import get_trace_id

    lab, calls = context.select_lab(args), load_sample_calls()
    lab.add(calls)
    return lab.trace(get_trace_id(calls[0]))


@register_command(
    "ask",
    define_argument("question", "the message to send; no quotes are needed", nargs="+"),
    MODEL_OPTION,
    define_argument("--base-url", "an OpenAI-compatible server", metavar="URL"),
    define_argument("--instructions", "the system prompt"),
    define_argument("--agent", "the notebook variable with the Agent to use", metavar="VARIABLE"),
    define_flag("--new", "start a new conversation"),
    accepts_settings=True,
    has_free_text=True,
)
def ask_agent(context: CommandContext, args: Namespace) -> Any:
    """Send a message to an agent, continuing the conversation of the last `ask`."""
    from context_lab.agent import Agent

    lab, config = context.select_lab(args), context.build_config(args)
    key = (lab.path, args.model, args.base_url, args.instructions, config)
    if args.agent is None and key not in context.agents:
        # A named agent resumes its saved conversation, which notebooks must not share.
        name = None if context.shell else "ask"
        context.agents[key] = Agent(
            args.instructions,
            model=args.model,
            context=config,
            name=name,
            base_url=args.base_url,
            lab=lab,
        )
    agent = context.get_variable(args.agent) or context.agents[key]
    if args.new:
        agent.reset()
    with lab.record():
        result = agent.run(" ".join(args.question))
        if not context.shell:
            agent.wait()
    return result


@register_command(
    "lessons",
    define_argument(
        "directory",
        f"the output directory; by default {DEFAULT_LESSONS_DIRECTORY}",
        nargs="?",
        metavar="folder",
        default=DEFAULT_LESSONS_DIRECTORY,
    ),
    define_flag("--no-open", "do not start JupyterLab"),
)
def copy_lessons(context: CommandContext, args: Namespace) -> Path | None:
    """Copy the quick start and the lessons to a directory, and open them in JupyterLab."""
    directory = lessons(args.directory)
    context.print_message(f"The lessons are in {directory}.")
    if not (args.no_open or context.shell or context.json_output):
        context.exit_status = _launch_jupyterlab(min(directory.glob("0*.ipynb")))
    return directory if context.json_output or context.shell else None


def _launch_jupyterlab(notebook: Path) -> int:
    # Leave SIGINT to JupyterLab, which asks for confirmation and stops its kernels.
    previous_handler = signal.signal(signal.SIGINT, lambda *_: None)
    try:
        command = [sys.executable, "-m", "jupyterlab", notebook.name]
        return subprocess.call(command, cwd=notebook.parent)
    finally:
        signal.signal(signal.SIGINT, previous_handler)


def _find_unused_name(name: str, lab: Lab) -> str:
    used_names = {item.name for item in lab.traces}
    return next(
        candidate
        for candidate in (name, *(f"{name}-{suffix}" for suffix in range(2, len(used_names) + 2)))
        if candidate not in used_names
    )


def _relativize_path(path: Path) -> Path:
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
