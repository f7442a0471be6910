"""Turns each way in which a request can fail into a short message that says what to do."""

import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

from toolkit.models.hosted.endpoints import Endpoint
from toolkit.models.hosted.wire import as_object, as_objects
from toolkit.util.errors import ModelError
from toolkit.util.secrets import redact

RETRIED = frozenset({"rate_limit", "server"})

# The SDK is built on httpx or on httpx2, by its version. Their errors have the same names.
_TIMED_OUT = ("ReadTimeout", "WriteTimeout", "PoolTimeout")
_DROPPED = ("ReadError", "WriteError", "RemoteProtocolError", "DecodingError")

_NO_CREDIT = re.compile(
    r"insufficient.(quota|balance|credit)|arrearage|credit balance|FreeTierOnly|limit: 0\b", re.I
)
_REGION = re.compile(r"unsupported.country|location is not supported", re.I)
_NO_TOOLS = re.compile(r"support tool use|does not support tools", re.I)
_BAD_CALL = re.compile(r"error parsing tool call|tool_use_failed", re.I)
# DashScope gives its limit of tokens a minute the code that means no credit elsewhere.
_TOKEN_RATE = re.compile(r"allocated quota|token-limit", re.I)
_BAD_KEY = re.compile(r"(invalid|incorrect|valid).api.key|api.key.(not.valid|invalid)", re.I)
_NO_MODEL = re.compile(r"model.not.(found|exist)|not a valid model|supported API model", re.I)
_TOO_LONG = re.compile(
    r"context.(length|size|window)|(prompt|input) is too long|range of input length|"
    r"input token count|request too large",
    re.I,
)
_STATUS_OF_CODE = {"rate_limit_exceeded": 429, "invalid_prompt": 400}


class UnreadableCall(ModelError):
    def __init__(self, said: str) -> None:
        super().__init__(f"The server could not read the model's call: {said}", "bad_reply")
        self.said = said


def missing_key(endpoint: Endpoint) -> ModelError:
    return ModelError(f"There is no key for {endpoint.url}. {_key_advice(endpoint)}", "key")


def refusal(endpoint: Endpoint, body: Any, response: Any = None) -> ModelError:
    """Explain an error's JSON or text. `response` is given if its status was an error's too."""
    status, headers = (response.status_code, response.headers) if response else (200, {})
    error = error_in(body) or body
    fields = as_object(error)
    code = fields.get("code")
    if status < 300:  # Gateways and streams report errors under a status that says all is well.
        status = int(str(code)) if re.fullmatch(r"[45]\d\d", str(code)) else 500
        status = _STATUS_OF_CODE.get(str(code), status)
    said = str(fields.get("message") or fields.get("detail") or error or "")
    # OpenRouter passes on the real provider's words beside its own.
    said = redact(f"{said} {as_object(fields.get('metadata')).get('raw') or ''}")[:2000]
    said = "" if _is_page(said) else re.sub(r"[\s\x00-\x1f]+", " ", said).strip()
    if _BAD_CALL.search(f"{code} {said}"):
        return UnreadableCall(said[:400] or str(code))
    kind, text = _diagnose(endpoint, status, f"{code} {fields.get('type')} {said}")
    # A server that refuses a key often quotes part of it.
    quoted = f" The server said: {said[:400]}" if said and (kind != "key" or status == 403) else ""
    wait = _retry_after(headers, said) if kind in RETRIED else None
    asked = f" It asks for a wait of {wait:.0f} s." if wait else ""
    return ModelError(f"{text}{asked}{quoted}", kind, wait)


def error_in(body: Any) -> Any:
    """Give the error that a reply or a streamed event holds, if any. Gemini's come in a list."""
    fields = next(iter(as_objects(body)), as_object(body))
    if fields.get("error"):
        return fields["error"]
    if "error" in (fields.get("type"), fields.get("object")):
        return fields
    return as_object(fields.get("response")).get("error")


def not_json(endpoint: Endpoint, text: str) -> ModelError:
    if not text.strip() or text.lstrip().startswith(("{", "[")):
        return ModelError(f"{endpoint.url} sent an empty or broken reply. Try again.", "server")
    return ModelError(
        f"{endpoint.url} answered with {'a web page' if _is_page(text) else 'plain text'}, not as "
        "a model does. Check base_url, which usually ends in /v1, and that the network does not "
        "want you to sign in.",
        "wrong_url",
    )


def timed_out(endpoint: Endpoint, seconds: float) -> ModelError:
    return ModelError(
        f"{endpoint.identity} wrote nothing for {seconds:g} s. Try again, or for a slow model "
        "give a longer timeout= to chat_model.",
        "timeout",
    )


def is_dropped_connection(error: BaseException) -> bool:
    return type(_cause(error)).__name__ in _DROPPED


def explained(endpoint: Endpoint, error: BaseException, seconds: float) -> ModelError:
    """Explain whatever was raised on the way to a server or back."""
    if isinstance(error := _cause(error), ModelError):
        return error
    reason = redact(str(error))[:200]
    if type(error).__name__ in _TIMED_OUT:
        return timed_out(endpoint, seconds)
    if is_dropped_connection(error):
        return ModelError(f"{endpoint.url} dropped the connection ({reason}). Try again.", "server")
    if isinstance(error, ImportError):
        advice = "A SOCKS proxy is set. Run `pip install socksio`, or unset ALL_PROXY."
        return ModelError(f"{endpoint.url} cannot be reached. {advice}", "connection")
    advice = "Check the address, your network and any proxy (HTTPS_PROXY, NO_PROXY)."
    if endpoint.is_loopback:
        start = " (`ollama serve`)" if endpoint.provider.name == "ollama" else ""
        advice = f"Start the server{start}, or check the port in base_url."
    return ModelError(f"{endpoint.url} cannot be reached ({reason}). {advice}", "connection")


def _cause(error: BaseException) -> BaseException:
    is_wrapped = type(error).__name__ in ("APIConnectionError", "APITimeoutError")
    return error.__cause__ or error if is_wrapped else error


def _diagnose(endpoint: Endpoint, status: int, said: str) -> tuple[str, str]:
    url, model = endpoint.url, endpoint.model
    if status < 400 or status == 405:
        return "wrong_url", f"{url} is not the API's address (HTTP {status}). Check base_url."
    if status == 402 or (_NO_CREDIT.search(said) and not _TOKEN_RATE.search(said)):
        return "payment", (
            f"The account at {url} is out of credit, or has no quota for {model} (HTTP {status}). "
            'Add some, or use the model "local", which is free.'
        )
    if _REGION.search(said):
        return "connection", f'{url} does not serve your region. Use another provider, or "local".'
    if _NO_TOOLS.search(said):
        return "setup", f"{model} cannot call tools at {url}. Choose a model that can."
    if "enable_thinking" in said and "restricted to True" in said:
        return "setup", f"{model} always thinks, and so cannot be forced to call. Drop tool_choice."
    if "'tools': array too long" in said:
        return (
            "context",
            f"{url} takes fewer tools. Offer the best few, with retrieve= or ToolIndex.",
        )
    if status in (401, 403) or _BAD_KEY.search(said):
        return "key", f"{url} wants a valid key (HTTP {status}). {_key_advice(endpoint)}"
    if status == 404 or _NO_MODEL.search(said):
        advice = "Check the model's name, and base_url, which usually ends in /v1."
        if endpoint.provider.name == "ollama":
            advice = f"Run `ollama pull {model}`, or see `ollama list`."
        elif endpoint.provider.api == "responses" and not endpoint.is_providers_own:
            advice += ' If the server lacks the Responses API, give api="chat".'
        return "not_found", f"{url} has no model {model!r} (HTTP {status}). {advice}"
    if status == 429 and "request too large" not in said.lower():
        return "rate_limit", f"{url} is getting too many requests (HTTP 429). Wait and try again."
    if status == 413 or _TOO_LONG.search(said):
        return "context", f"The prompt is too long for {model}. Use fewer tools or messages."
    if status == 502 and endpoint.provider.self_hosted and not endpoint.is_loopback:
        return "server", f"{url} failed (HTTP 502). If you use a proxy, add that host to NO_PROXY."
    if status >= 500 or status in (408, 409):
        return "server", f"{url} failed (HTTP {status}). Try again later."
    return "bad_request", f"{endpoint.identity} refused the request (HTTP {status})."


def _key_advice(endpoint: Endpoint) -> str:
    if endpoint.is_providers_own and endpoint.provider.key_variables:
        variable = endpoint.provider.key_variables[0]
        return f"Set {variable} in the environment or in a .env file, or give api_key=."
    return "Give api_key=, or set TOOLKIT_API_KEY together with TOOLKIT_BASE_URL."


def _is_page(text: str) -> bool:
    return text.lstrip("\ufeff \r\n\t").startswith("<")


def _retry_after(headers: Mapping[str, str], said: str) -> float | None:
    in_words = re.search(r"(?:retry|try again) in ([\d.]+) ?s", said)  # as Gemini gives it
    text = headers.get("retry-after", in_words[1] if in_words else "")
    if re.fullmatch(r"\d{1,9}(\.\d+)?", text):
        return float(text)
    with suppress(ValueError, OverflowError):
        return max(parsedate_to_datetime(text).timestamp() - time.time(), 0.0)
    return None
