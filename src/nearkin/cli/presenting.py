"""Numbers, and what a model learned, for a person to read."""

from typing import Any

from nearkin.cli.console import say, table
from nearkin.tables.diagnostics.warnings import leak_notice

_MOST_CLASSES, _MOST_COLUMNS = 30, 6  # what fits on a screen
# The finer settings of an image model are in the JSON alone.
_SHOWN = {"prototypes", "k", "radius", "weights", "bandwidth", "metric", "scale", "straighten", "device"}
_SHOWN |= {"class_weight", "threshold", "scoring"}


def show_model_summary(summary: dict[str, Any]) -> None:
    show_learned(summary)
    for name in summary["leaks"]:
        say(leak_notice(name), "bold yellow")


def show_learned(summary: dict[str, Any], heading: str = "Chosen from the training rows") -> None:
    """The settings, apart from those that were chosen, and the columns that count most."""
    settings = {name: it for name, it in summary["settings"].items() if name in _SHOWN and it != "cpu"}
    for title, chosen in [("Settings", False), (heading, True)]:
        names = [name for name in settings if (name in summary["chosen"]) == chosen]
        if names:
            say(f"{title}: " + ", ".join(f"{name} {number(settings[name])}" for name in names))
    if shares := summary.get("importances"):
        used = [f"{name} {share:.0%}" for name, share in shares.items() if share >= 0.005][:_MOST_COLUMNS]
        rest = f", and {len(shares) - len(used):,} more" * (len(used) < len(shares))
        say(f"Columns that count most: {', '.join(used)}{rest}")


def number(value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, dict):
        return " ".join(f"{key}={number(item)}" for key, item in value.items())
    if isinstance(value, float):
        return f"{value:.0f}" if 1e6 <= abs(value) < 1e15 else f"{value:.6g}"
    return str(value)


def show_classes(classes: list[dict[str, Any]]) -> None:
    if classes:
        say()
        table(["class", "rows"], [list(entry.values()) for entry in classes[:_MOST_CLASSES]], right=[1])
    if len(classes) > _MOST_CLASSES:
        say(f"and {len(classes) - _MOST_CLASSES:,} more")
