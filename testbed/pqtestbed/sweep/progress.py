"""Progress on stderr: a bar on a terminal or in Jupyter, and otherwise a line now and then."""

import math
import time
from datetime import timedelta
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, TaskProgressColumn, TextColumn
from rich.progress import Progress as Bar

_REDRAW_S = 0.5
_LINE_EVERY_S = 10
_RATE_WINDOW_S = 30


class Progress:
    def __init__(self) -> None:
        self._console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)
        self._has_bar = self._console.is_terminal or self._console.is_jupyter
        self._bar = Bar(
            BarColumn(bar_width=24),
            TaskProgressColumn(),
            TextColumn("{task.description}", markup=False),
            console=self._console,
            auto_refresh=False,
            speed_estimate_period=_RATE_WINDOW_S,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
            disable=not self._has_bar,
        )
        self._task = self._bar.add_task("", total=1)
        # A task forgets its speed whenever its total changes, so this one has none.
        self._counter = self._bar.add_task("", total=None, visible=False)
        # By part.
        self._done: dict[str, int] = {}
        self._planned: dict[str, int] = {}
        self._total, self._budget_s, self._estimated_s = 0, 0.0, 0.0
        self._began_s, self._shown_s = time.monotonic(), -math.inf

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._has_bar:
            self._bar.stop()

    def expect(self, total: int, budget_s: float, estimated_s: float) -> None:
        """A run has either a number of samples and repeats to reach, or a time to spend."""
        self._total, self._budget_s, self._estimated_s = total, budget_s, estimated_s

    def say(self, text: str) -> None:
        self._console.print(text)

    def show(self, part: str, done: int, planned: int, activity: str) -> None:
        now_s = time.monotonic()
        if not self._done:
            # Not before, since building the toolchain has a display of its own.
            self._began_s = now_s
            self._bar.start()
        self._done[part], self._planned[part] = done, planned
        if now_s < self._shown_s + (_REDRAW_S if self._has_bar else _LINE_EVERY_S):
            return
        self._shown_s = now_s
        done, planned = sum(self._done.values()), sum(self._planned.values())
        total = max(done, self._total + planned)
        if self._budget_s:
            self._bar.update(self._task, completed=now_s - self._began_s, total=self._budget_s)
            count = f"{done:,} samples"
        else:
            self._bar.update(self._task, completed=done, total=max(1, total))
            count = f"{done:,} of {'about ' if planned else ''}{total:,} samples"
        self._bar.update(self._counter, completed=done)
        shown, counter = self._bar.tasks
        left_s = (total - done) / counter.speed if counter.speed else None
        if self._budget_s:
            left_s = max(0.0, shown.remaining or 0)
        left = f"{timedelta(seconds=round(left_s))} left" if left_s else ""
        # Until there is a rate to go by.
        if left_s is None and (guess_s := round(self._began_s + self._estimated_s - now_s)) > 0:
            left = f"about {timedelta(seconds=guess_s)} left"
        text = ", ".join(filter(None, (activity, count if done else "", left)))
        if self._has_bar:
            self._bar.update(self._task, description=text, refresh=True)
        else:
            self.say(text)
