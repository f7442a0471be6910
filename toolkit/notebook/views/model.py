"""The card that `%model` shows."""

from toolkit.core.model import ChatModel
from toolkit.notebook.views.markup import chip, code, frame, heading, small, source_chip, text
from toolkit.util.language import tr


def model_html(model: ChatModel) -> str:
    kind, about = chip(tr("model")), ""
    endpoint = getattr(model, "endpoint", None)
    if model.kind == "scripted":
        kind, about = source_chip("scripted"), tr("Gives fixed replies. No real model is asked.")
    elif model.kind == "embedded":
        kind, about = chip(tr("embedded"), "info"), tr("Runs on this computer, with no key.")
    elif endpoint:
        kind = chip(tr("hosted"), "info")
        about = tr("Prompts and tool results are sent to {url}", url=code(endpoint.url))
    temperature = getattr(model, "temperature", None)
    bound = ", ".join(tool.name for tool in model.tools)
    setting = (
        small(tr("temperature {temperature}", temperature=text(temperature))) if temperature else ""
    )
    head = heading(text(model.name), kind, right=setting)
    return frame(about, bound and small(tr("Bound to {bound}", bound=text(bound))), head=head)
