"""Teams: several agents in one trace, in sequence, in parallel, routed or managed.

A team runs like an agent, and can be a member of another team. Each agent has its own conversation,
variables and memory; only the handoff text passes between two agents.
"""

import asyncio
import inspect
import re
import uuid
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import dataclass, replace
from threading import Event
from typing import Any

from context_lab.agent.agent import Agent
from context_lab.agent.call_log import ConversationCallLog
from context_lab.agent.effects import (
    Completed,
    Effect,
    Effects,
    Signal,
    call_blocking,
    make_cancellable,
    run_async,
    run_sync,
    run_until,
)
from context_lab.agent.result import Approval, Result
from context_lab.agent.run_context import RunOptions
from context_lab.agent.runner import Runner, UserInput
from context_lab.agent.tools import Tool, index_tools
from context_lab.errors import BadInput, ModelError, WontFit


@dataclass(frozen=True, eq=False, repr=False)
class WaitingForUser(Signal):
    """Signals that a member needs user input. The team's next input is sent to it."""

    result: Result


class Team(Runner):
    """The base class of teams."""

    def __init__(
        self, members: Sequence[Any], name: str | None = None, description: str | None = None
    ) -> None:
        self.name, self.description = name, description
        self.members = _index_members(members)
        users = {member.user for member in self.members.values()} - {None}
        if len(users) > 1:
            raise BadInput(f"A team works for one user, and these agents have {len(users)}.")
        self.user = next(iter(users), None)
        self._thread, self._call_log = uuid.uuid4().hex[:16], ConversationCallLog()
        self._suspended_run: tuple[Effects[Result], Result] | None = None

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {', '.join(self.members)}>"

    @abstractmethod
    def run_task(self, task: str, options: RunOptions) -> Effects[Result]:
        """Run the members on `task`, and return the team's result."""

    def generate_effects(self, user_input: UserInput, options: RunOptions) -> Effects[Result]:
        if self._suspended_run is None and not (isinstance(user_input, str) and user_input.strip()):
            is_approval = isinstance(user_input, Approval)
            raise BadInput(
                "No call is waiting for approval."
                if is_approval
                else "A team's input must be text."
            )
        if options.call_log:  # the outermost team owns the trace and handles user input
            return (yield from self.run_task(str(user_input), options))
        options = replace(options, thread=self._thread, call_log=self._call_log)
        if self._suspended_run:
            if isinstance(user_input, Approval) and self._suspended_run[1].pending is None:
                raise BadInput("No call is waiting for approval.")
            (effects, _), self._suspended_run = self._suspended_run, None
            outcome = yield from run_until(WaitingForUser, effects, (user_input, options))
        else:
            effects = self.run_task(str(user_input), options)
            outcome = yield from run_until(WaitingForUser, effects)
        if isinstance(outcome, WaitingForUser):
            result = outcome.result
            self._suspended_run = effects, result
        else:
            result = outcome.value
        return replace(result, load_trace=self._call_log.get_trace_loader())

    def run_member(self, name: str, text: str, options: RunOptions) -> Effects[Result]:
        """Run the member `name` on `text`, suspending whenever it needs user input."""
        member = self.members[name]
        if options.member_name and not member.name:  # generated names are unique only per team
            name = f"{options.member_name}.{name}"
        options = replace(options, member_name=name)
        result = yield from member.generate_effects(text, options)
        while result.waiting:
            user_input, resumed_options = yield WaitingForUser(result)
            options = replace(
                options, stream=options.stream and resumed_options.stream, is_handoff=False
            )
            result = yield from member.generate_effects(user_input, options)
        return result


class Sequential(Team):
    """Each member gets the task and the earlier answers. The last answer is the team's."""

    def __init__(self, *members: Runner, name: str | None = None, description: str | None = None):
        super().__init__(_unpack_members(members), name, description)

    def run_task(self, task: str, options: RunOptions) -> Effects[Result]:
        answers: dict[str, Result] = {}
        for name in self.members:
            is_last = len(answers) == len(self.members) - 1
            member_options = replace(
                options,
                stream=options.stream and is_last,
                is_handoff=options.is_handoff or bool(answers),
            )
            text = f"{task}\n\n{_join_answers(answers)}" if answers else task
            answers[name] = result = yield from self.run_member(name, text, member_options)
            if result.stopped == "user":
                break
        return _merge_results(result, answers)


class Parallel(Team):
    """All members get the task concurrently. The team's answer lists theirs by name."""

    def __init__(self, *members: Runner, name: str | None = None, description: str | None = None):
        super().__init__(_unpack_members(members), name, description)

    def run_task(self, task: str, options: RunOptions) -> Effects[Result]:
        member_effects = {
            name: self.run_member(name, task, replace(options, stream=False))
            for name in self.members
        }
        answers: dict[str, Result] = {}
        outcomes = {}
        if not options.debug:  # the debugger shows one window at a time
            outcomes = dict(
                zip(self.members, (yield _run_concurrently(member_effects)), strict=True)
            )
        for name, effects in member_effects.items():
            outcome = outcomes.get(name) or (yield from run_until(WaitingForUser, effects))
            while isinstance(outcome, WaitingForUser):
                outcome = yield from run_until(WaitingForUser, effects, (yield outcome))
            answers[name] = last_answer = outcome.value
            if last_answer.stopped == "user":
                break
        if options.stream:
            yield _join_answers(answers)
        outputs = {name: answer.output for name, answer in answers.items()}
        combined = replace(
            last_answer, text=_join_answers(answers), agent=self.name, output=outputs
        )
        return _merge_results(combined, answers)


class Routed(Team):
    """One member gets the task. `router` is an Agent, or a function from the task to a name."""

    def __init__(
        self,
        router: Agent | Callable[[str], Any],
        members: Sequence[Runner] | Mapping[str, Runner],
        *,
        name: str | None = None,
        description: str | None = None,
    ) -> None:
        self.router, self.routes = router, _index_members(members)
        router_member = {router.name or "router": router} if isinstance(router, Runner) else {}
        super().__init__([*self.routes.items(), *router_member.items()], name, description)

    def run_task(self, task: str, options: RunOptions) -> Effects[Result]:
        if isinstance(self.router, Runner):
            member_list = "\n".join(
                f"- {name}: {_describe_member(member)}" for name, member in self.routes.items()
            )
            question = f"{task}\n\nWho should handle this? Reply with one name only.\n{member_list}"
            choice = yield from self.run_member(
                [*self.members][-1], question, replace(options, stream=False)
            )
            if choice.stopped == "user":
                return choice
            selection: Any = choice.text
        else:
            selection = yield from call_blocking(self.router, task)
        return (yield from self.run_member(self._resolve_route(selection), task, options))

    def _resolve_route(self, selection: Any) -> str:
        matching_names = [
            name for name, member in self.routes.items() if selection is member or selection == name
        ]
        if not matching_names and isinstance(self.router, Runner):
            patterns = (rf"(?<![\w-]){re.escape(name)}(?![\w-])" for name in self.routes)
            matches = (re.search(pattern, selection, re.IGNORECASE) for pattern in patterns)
            matching_names = [
                name for name, match in zip(self.routes, matches, strict=True) if match
            ]
        if len(matching_names) != 1:
            error_class = ModelError if isinstance(self.router, Runner) else BadInput
            raise error_class(
                f"The router chose {selection!r:.80}, not one of {', '.join(self.routes)}."
            )
        return matching_names[0]


class Manager(Team):
    """The manager gets each worker as a tool, and gives the team's answer."""

    def __init__(
        self,
        manager: Agent,
        workers: Sequence[Runner] | Mapping[str, Runner],
        *,
        name: str | None = None,
        description: str | None = None,
    ) -> None:
        if not isinstance(manager, Agent):
            raise BadInput(f"A manager is an Agent, not a {type(manager).__name__}.")
        self.workers = _index_members(workers)
        manager_member = (manager.name or "manager", manager)
        super().__init__([manager_member, *self.workers.items()], name, description)
        self._manager_name = manager_member[0]
        # Raises BadInput if a worker has the name of one of the manager's tools.
        index_tools([*manager.tools.values(), *self._create_worker_tools(RunOptions())])

    def run_task(self, task: str, options: RunOptions) -> Effects[Result]:
        tools = tuple(self._create_worker_tools(replace(options, stream=False, is_handoff=True)))
        return self.run_member(self._manager_name, task, replace(options, worker_tools=tools))

    def _create_worker_tools(self, options: RunOptions) -> Iterator[Tool]:
        for name, worker in self.workers.items():
            tool_name = re.sub(r"[^\w-]", "_", name, flags=re.ASCII)[:64]
            yield Tool(
                self._create_delegate(name, options),
                tool_name,
                _describe_member(worker),
                yields_effects=True,
            )

    def _create_delegate(self, name: str, options: RunOptions) -> Callable[[str], Effects[Any]]:
        def delegate(task: str) -> Effects[Any]:
            """
            Args:
                task: What to do, with all that is needed: the worker cannot see this conversation.
            """
            try:
                result = yield from self.run_member(name, task, options)
            except (BadInput, ModelError, WontFit) as error:
                return error
            return "Stopped by the user." if result.stopped == "user" else result.text

        return delegate


def _run_concurrently(member_effects: Mapping[str, Effects[Result]]) -> Effect:
    """Return an effect that runs all members. A failure or interrupt cancels the others."""
    cancelled = Event()
    branches = [
        make_cancellable(cancelled, run_until(WaitingForUser, effects))
        for effects in member_effects.values()
    ]

    def run() -> list[WaitingForUser | Completed[Result]]:
        pool = ThreadPoolExecutor(len(branches))
        try:
            futures = [pool.submit(copy_context().run, run_sync, branch) for branch in branches]
            return [future.result() for future in futures]
        finally:
            cancelled.set()
            pool.shutdown(wait=False)

    async def arun() -> list[WaitingForUser | Completed[Result]]:
        tasks = [asyncio.ensure_future(run_async(branch)) for branch in branches]
        try:
            return list(await asyncio.gather(*tasks))
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    return Effect(run, arun)


def _unpack_members(members: Sequence[Any]) -> Any:
    is_single_collection = len(members) == 1 and isinstance(members[0], list | tuple | Mapping)
    return members[0] if is_single_collection else members


def _index_members(members: Sequence[Any] | Mapping[str, Runner]) -> dict[str, Runner]:
    members_by_name: dict[str, Runner] = {}
    for number, item in enumerate(members.items() if isinstance(members, Mapping) else members, 1):
        name, member = item if isinstance(item, tuple) else (None, item)
        if not isinstance(member, Runner):
            raise BadInput(f"A team is made of agents and teams, not of a {type(member).__name__}.")
        name = name or member.name or f"{type(member).__name__.lower()}_{number}"
        if name in members_by_name:
            raise BadInput(f"Two members of the team are named {name}: give each its own name.")
        members_by_name[name] = member
    if not members_by_name:
        raise BadInput("A team needs at least one member.")
    return members_by_name


def _describe_member(member: Runner) -> str:
    """Return the member's description, or only the first line of its private instructions."""
    first_line = inspect.cleandoc(getattr(member, "instructions", "")).partition("\n")[0]
    return member.description or first_line[:200] or "Takes a task and answers it."


def _join_answers(answers: Mapping[str, Result]) -> str:
    return "\n\n".join(f"From {name}:\n\n{answer.text}" for name, answer in answers.items())


def _merge_results(result: Result, answers: Mapping[str, Result]) -> Result:
    """Return `result` with the references of all `answers` and their last stop reason."""
    references = {
        reference.id: reference for answer in answers.values() for reference in answer.references
    }
    stopped = next(
        (answer.stopped for answer in reversed([*answers.values()]) if answer.stopped), None
    )
    return replace(result, references=tuple(references.values()), stopped=stopped)
