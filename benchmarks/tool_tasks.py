"""Three tool sets, and their tasks for the tool-calling benchmark."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal


def get_weather(city: str) -> dict[str, object]:
    """Get the current weather in a city."""
    table = {"Oslo": (4, "sleet"), "Lima": (23, "cloudy"), "Cairo": (35, "sunny")}
    if city not in table:
        raise LookupError(f"no weather station found for {city}")
    return {"celsius": table[city][0], "sky": table[city][1]}


def flight_status(flight_number: str) -> dict[str, object]:
    """Get the status, gate and destination of a flight."""
    table = {"LH441": ("delayed", "B17", "Oslo"), "QF12": ("on time", "C4", "Lima")}
    if flight_number not in table:
        raise LookupError(f"flight {flight_number} not found")
    return dict(zip(("status", "gate", "destination"), table[flight_number], strict=True))


def convert_currency(amount: float, source: str, target: str) -> str:
    """Convert money between currencies, given as three-letter codes."""
    dollars = {"USD": 1.0, "EUR": 1.25, "GBP": 1.5}
    return f"{amount * dollars[source] / dollars[target]:g} {target}"


def find_user(email: str) -> dict[str, object]:
    """Find a user's account by email address."""
    if email != "mira@example.com":
        raise LookupError(f"no account for {email}")
    return {"user_id": "U-7731", "name": "Mira", "team": "Finance"}


def reset_password(user_id: str) -> str:
    """Reset a user's password."""
    if user_id != "U-7731":
        raise LookupError(f"unknown user {user_id}")
    return "Password reset. The temporary password is tulip58."


def create_ticket(title: str, priority: Literal["low", "normal", "high"]) -> dict[str, object]:
    """Open a helpdesk ticket."""
    return {"ticket_id": "T-2094", "status": "open"}


def service_status(service: Literal["email", "vpn", "wiki"]) -> str:
    """Check whether a company service is working."""
    if service == "wiki":
        raise TimeoutError("the status check timed out")
    return "down for maintenance until 14:30" if service == "vpn" else "working"


def search_books(title: str) -> dict[str, object]:
    """Search the catalogue for a book by its title."""
    table = {"dune": ("B-118", "Frank Herbert", 3), "emma": ("B-502", "Jane Austen", 0)}
    return dict(zip(("book_id", "author", "copies_free"), table[title.lower()], strict=True))


def reserve_book(book_id: str) -> str:
    """Reserve a book for the member."""
    if book_id != "B-118":
        raise ValueError(f"no copies of {book_id} are available")
    return "Reserved. Collect it from desk 6."


def renew_loan(loan_id: int, days: int) -> str:
    """Extend a loan by some days."""
    return f"Loan {loan_id} is now due on March {2 + days}."


def opening_hours() -> str:
    """Get the library's opening hours."""
    return "Every day from 8:45 to 19:00."


@dataclass(frozen=True)
class ToolTask:
    """It succeeds if the model makes exactly `calls` and its answer matches `answer_pattern`."""

    prompt: str
    answer_pattern: str  # a regular expression
    calls: list[tuple[str, dict[str, object]]] = field(default_factory=list)
    kind: str = "one call"


@dataclass(frozen=True)
class ToolSet:
    instructions: str
    tools: list[Callable[..., object]]
    tasks: list[ToolTask]


FAILURE_PATTERN = r"not|n't|unable|sorry|\bno\b|error|fail|timed out|unavailable"
NO_TOOL, SEVERAL_CALLS, TOOL_ERROR = "no tool", "several calls", "tool error"
FIND_USER_CALL = ("find_user", {"email": "mira@example.com"})

TOOL_SETS = {
    "travel": ToolSet(
        "You are a travel assistant.",
        [get_weather, flight_status, convert_currency],
        [
            ToolTask("How warm is it in Cairo?", "35", [("get_weather", {"city": "Cairo"})]),
            ToolTask(
                "Which gate does LH441 leave from?",
                "B17",
                [("flight_status", {"flight_number": "LH441"})],
            ),
            ToolTask(
                "How much is 80 euros in US dollars?",
                "100",
                [("convert_currency", {"amount": 80, "source": "EUR", "target": "USD"})],
            ),
            ToolTask(
                "Compare the weather in Oslo and Lima.",
                r"\b4\b.*23",
                [("get_weather", {"city": "Oslo"}), ("get_weather", {"city": "Lima"})],
                SEVERAL_CALLS,
            ),
            ToolTask(
                "Is flight ZZ900 on time?",
                FAILURE_PATTERN,
                [("flight_status", {"flight_number": "ZZ900"})],
                TOOL_ERROR,
            ),
            ToolTask("What is the capital of Japan?", "Tokyo", kind=NO_TOOL),
            ToolTask(
                "Thanks, that is all for today!",
                "welcome|glad|great|safe|enjoy|pleasure",
                kind=NO_TOOL,
            ),
        ],
    ),
    "helpdesk": ToolSet(
        "You work on a company's IT helpdesk.",
        [find_user, reset_password, create_ticket, service_status],
        [
            ToolTask(
                "Is the VPN working?", "maintenance|14:30", [("service_status", {"service": "vpn"})]
            ),
            ToolTask("Which team is mira@example.com in?", "Finance", [FIND_USER_CALL]),
            ToolTask(
                "Open a high priority ticket: the printer is jammed.",
                "T-2094",
                [("create_ticket", {"priority": "high"})],
            ),
            ToolTask(
                "Find the account of mira@example.com and reset its password.",
                "tulip58",
                [FIND_USER_CALL, ("reset_password", {"user_id": "U-7731"})],
                SEVERAL_CALLS,
            ),
            ToolTask(
                "Is the wiki up?",
                FAILURE_PATTERN,
                [("service_status", {"service": "wiki"})],
                TOOL_ERROR,
            ),
            ToolTask(
                "Look up the account of zed@example.com.",
                FAILURE_PATTERN,
                [("find_user", {"email": "zed@example.com"})],
                TOOL_ERROR,
            ),
            ToolTask(
                "What does the abbreviation CPU stand for?", "central processing", kind=NO_TOOL
            ),
        ],
    ),
    "library": ToolSet(
        "You help the members of a public library.",
        [search_books, reserve_book, renew_loan, opening_hours],
        [
            ToolTask("When do you open?", "8:45", [("opening_hours", {})]),
            ToolTask(
                "Please extend loan 4471 by 14 days.",
                "March 16",
                [("renew_loan", {"loan_id": 4471, "days": 14})],
            ),
            ToolTask(
                "How many copies of Dune are free?",
                r"\b3\b|three",
                [("search_books", {"title": "Dune"})],
            ),
            ToolTask(
                "Find Dune and reserve it for me.",
                "desk 6",
                [("search_books", {"title": "Dune"}), ("reserve_book", {"book_id": "B-118"})],
                SEVERAL_CALLS,
            ),
            ToolTask(
                "Reserve book B-502.",
                FAILURE_PATTERN,
                [("reserve_book", {"book_id": "B-502"})],
                TOOL_ERROR,
            ),
            ToolTask("Hello there!", "hello|hi|help|assist", kind=NO_TOOL),
        ],
    ),
}
