"""The measurements of one case, as rows of a Markdown table."""

import statistics
from collections import defaultdict

HEADING = (
    "| Case | Tool | Seconds | Range | Speed | Processes | Round trips | Txgs |\n"
    "|---|---|---|---|---|---|---|---|"
)


class Case:
    def __init__(self, title, peers):
        """Speeds are given against the fastest of `peers`."""
        self.title, self._peers = title, peers
        self._costs, self._cut_off = defaultdict(list), {}

    def add(self, tool, cost):
        print(f"  {self.title}, {tool}: {cost.seconds:.2f} s, {cost[1:]}", flush=True)
        self._costs[tool].append(cost)

    def add_cut_off(self, tool, cost, progress):
        self._cut_off[tool] = f"cut off at {cost.seconds:.0f}, with {progress}"
        print(f"  {self.title}, {tool}: {self._cut_off[tool]}", flush=True)

    def seconds(self, tool):
        return statistics.median(cost.seconds for cost in self._costs[tool])

    def rows(self):
        to_beat = min((self.seconds(p) for p in self._peers if p in self._costs), default=None)
        for tool, costs in self._costs.items():
            seconds, *counts = map(statistics.median, zip(*costs, strict=True))
            times, digits = [cost.seconds for cost in costs], 2 if seconds < 2 else 1
            spread = f"{min(times):.{digits}f}-{max(times):.{digits}f}" if times[1:] else "one run"
            speed = f"{to_beat / seconds:.2f}x" if to_beat else ""
            cells = [f"{seconds:.{digits}f}", spread, speed, *(f"{n:.0f}" for n in counts)]
            yield f"| {self.title} | {tool} | {' | '.join(cells)} |"
        for tool, words in self._cut_off.items():
            yield f"| {self.title} | {tool} | {words} | | | | | |"


def rotated(tools, turn):
    first = turn % len(tools) if tools else 0
    return [*tools[first:], *tools[:first]]
