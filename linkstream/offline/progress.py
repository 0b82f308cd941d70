"""Progress bars, shown only on a terminal."""

from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.progress import track

CONSOLE = Console(stderr=True)  # shared, so that bars can nest


def with_progress[Step](steps: Sequence[Step], description: str) -> Iterable[Step]:
    return track(steps, description, console=CONSOLE, transient=True, disable=not CONSOLE.is_terminal)
