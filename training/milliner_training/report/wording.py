"""Numbers and labels as the terminal and the page show them."""

from milliner_models.spec.schema import Label


def number(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.4g}"


def label(value: Label) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)
