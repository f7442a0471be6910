"""Writes rates, differences and p-values so that nearly none or all never reads as none or all."""

from toolkit.util.language import tr


def rounded(value: float, decimals: int = 3, whole: float = 1, more: int = 2) -> str:
    """Round, with up to `more` further decimals where the value would read as 0 or as `whole`."""
    for places in range(decimals, decimals + more + 1):
        text = f"{value:.{places}f}"
        if abs(float(text)) not in (0, whole) or float(text) == value:
            return text
    step = 10**-places
    bound = float(text) + (step if value > float(text) else -step)
    return f"{'<' if value < bound else '>'}{bound:.{places}f}"


def percent(share: float, decimals: int = 0) -> str:
    return f"{rounded(100 * share, decimals, 100, 2 - decimals)}%"


def signed(share: float) -> str:
    """Write a difference in percentage points."""
    size = rounded(100 * abs(share), 1 if 0 < abs(share) < 0.0095 else 0, 100, more=6)
    return f"{'-' if share < 0 else '+'}{size}"


def points(share: float) -> str:
    size = signed(share)[1:]
    return tr("1 point") if size == "1" else tr("{number} points", number=size)


def p_text(p_value: float, decimals: int = 2) -> str:
    if p_value < 0.001:
        return "p < 0.001"
    return f"p = {p_value:.{3 if p_value < 0.1 else decimals}f}"
