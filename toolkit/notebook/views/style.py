"""How the views look.

Layout is in `style` attributes, because JupyterLab drops `<style>` from a notebook that it does
not trust yet. The sheet adds what attributes cannot say, and only what a view uses, since every
output carries its own copy. Colours are see-through or mixed with the page's text colour, so they
suit any theme of any front end.
"""

from toolkit.util.language import tr

COLOURS = {
    "": "#888",
    "good": "#0a6",
    "bad": "#e43",
    "warn": "#d80",
    "info": "#38e",
    "model": "#95e",
}

FRAME = "max-width:880px;margin:4px 0;border:1px solid #8885;border-radius:8px;font-size:13px"
SECTION = "padding:7px 12px"
RULE = ";border-top:1px solid #8883"
HEADING = f"{SECTION};background:#8881;display:flex;flex-wrap:wrap;justify-content:space-between"
BOX = "flex:1 220px;min-width:0;border:1px solid #8884;border-radius:6px;"

# Each rule is keyed by the markup that needs it.
_SHEET = {
    "": "div.tk{line-height:1.5;overflow-wrap:anywhere;white-space:pre-wrap}",
    "<code": "div.tk code{font:12px var(--jp-code-font-family,monospace)!important;"
    "font-weight:inherit!important;background:none!important;padding:0!important}",
    "<pre": "div.tk pre{margin:4px 0!important;font:12px/1.5 var(--jp-code-font-family,monospace);"
    "background:none;max-height:24em;overflow:auto;white-space:pre-wrap;word-break:normal}",
    "<small": "div.tk small{font-size:12px;opacity:.75}",
    "<summary": "div.tk summary{cursor:pointer;display:list-item}",
    "<table": "div.tk table{table-layout:auto;border-collapse:collapse;font-size:inherit;"
    "color:inherit}div.tk tr{background:none!important}div.tk tr+tr{border-top:1px solid #8882}"
    "div.tk td,div.tk th{vertical-align:baseline;padding:3px 10px 3px 0;line-height:1.5;"
    "overflow-wrap:break-word}div.tk th{font-size:12px;font-weight:400;opacity:.75}",
    "tk-chip": ".tk-chip{font-size:12px;white-space:nowrap}",
    "<del": ".tk del{background:#e433}",
    "<ins": ".tk ins{background:#0a63}",
    "tk-lanes": ".tk-lanes{margin:6px 0;text-align:center;"
    "background:linear-gradient(90deg,#8886 1px,#0000 0) 25% 24px/33.33% 100% repeat-x}"
    ".tk-lanes>b{display:inline-block;width:33.3%}.tk-lanes i{display:none}"
    ".tk-lanes>div{position:relative;width:33.33%;margin-left:16.67%;padding:5px 10px 1px;"
    "box-sizing:border-box;font-size:12px;border-bottom:1px solid var(--c)}"
    ".tk-lanes span{display:block;overflow:hidden;text-overflow:ellipsis;white-space:nowrap}"
    ".tk-lanes>div:after{content:'';position:absolute;bottom:-5.5px;right:0;"
    "border:5px solid #0000;border-left:8px solid var(--c);border-right:0}"
    ".tk-lanes>.tk-far{margin-left:50%}.tk-lanes>.tk-back{border-bottom-style:dashed}"
    ".tk-lanes>.tk-back:after{right:auto;left:0;scale:-1 1}",
    "tk-now": ".tk-now{background:#38e2;font-weight:600}",
    "tk-copy": ".tk-copy pre{-webkit-user-select:all;user-select:all}",
}


def sheet_for(markup: str) -> str:
    return "".join(rule for needed_by, rule in _SHEET.items() if needed_by in markup)


def without_kernel() -> str:
    """Give the rules that put advice in place of the widget below a view, once its kernel is gone.

    JupyterLab shows a broken link after a restart, and "model not found" after a reload.
    """
    dead = (
        ".jp-OutputArea-child:has(.tk)+*>.jupyter-widgets:not(:has(*)),"
        ".tk-panel.jupyter-widgets-disconnected"
    )
    advice = tr("Run the cell again to use its controls.")
    return (
        f":is({dead}){{font-size:0!important;background:none!important;border:0!important}}"
        f":is({dead})>*{{display:none!important}}"
        f":is({dead}):before{{all:unset!important;content:'{advice}'!important;"
        "font:12px sans-serif!important;opacity:.75!important}"
    )
