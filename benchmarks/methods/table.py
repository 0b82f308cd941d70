"""A comparison as a Markdown table."""

from typing import Any

from linkstream.evaluation.report import COLUMNS, headline


def table(comparison: dict[str, Any]) -> str:
    """Each question's main figure, with the first method's lead over the row and that lead's 95% interval."""
    (questions,) = comparison["relations"].values()
    header = ["Method"]
    for question, result in questions.items():
        header += [f"{question}: {COLUMNS[headline(question)]} ({result['links']:,} links)", "Lead"]
    rows = [[*header, "Fit, CPU s", "CPU µs per pair"], ["---"] * (len(header) + 2)]
    for name, (fit_seconds, pair_seconds) in comparison["costs"].items():
        cells = [cell for question, result in questions.items() for cell in _cells(result, name, headline(question))]
        rows.append([name, *cells, f"{fit_seconds:.0f}", f"{pair_seconds * 1e6:.1f}"])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _cells(result: dict[str, Any], method: str, metric: str) -> tuple[str, str]:
    if method not in result["methods"]:
        return "", ""
    found = result["methods"][method]["metrics"][metric]
    lead = "{value:+.3f} ({low:+.3f} to {high:+.3f})".format(**found["lead"]) if "lead" in found else ""
    return f"{found['value']:.3f}", lead
