"""The providers, as rows of a table. No model's name is built in, since names change often."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

Api = Literal["chat", "responses"]


@dataclass(frozen=True)
class Provider:
    """Where a provider is, and how it departs from plain Chat Completions.

    Attributes:
        hosts: A pattern for the hosts that are its own, and so may be sent its key.
        families: A pattern for the start of the model names that need no "provider:".
        self_hosted: It runs on the user's own machine, and needs a key only if they set one.
        message_defaults: Fields that every assistant message in the history must have.
        foreign_call_fields: What it wants on a call in the history that another model made.
        thinking_off: The fields that stop its thinking, during which no call can be forced.
        always_stream: Some of its models refuse to answer in one piece.
        plain_schemas: It drops a schema's defaults, formats and bounds without a word.
        reads_any_tool_choice: False if a tool must be forced, or forbidden, by what is offered.
        path: What follows a bare host.
        defaults: Fields of a request, where the user sets none. None removes one.
        seed_field: Its name for `seed`, or "" if it refuses one.
        strict: How much of OpenAI's strict mode it has.
        needs_items: It refuses a list whose schema has no "items".
        short_ids: It takes only call ids of nine letters and digits.
    """

    name: str
    base_url: str = ""
    key_variables: tuple[str, ...] = ()
    url_variables: tuple[str, ...] = ()
    hosts: str = ""
    families: str = ""
    api: Api = "chat"
    self_hosted: bool = False
    strict_url: str = ""
    max_tokens_field: str = "max_tokens"
    message_defaults: Mapping[str, Any] = field(default_factory=dict)
    foreign_call_fields: Mapping[str, Any] = field(default_factory=dict)
    thinking_off: Mapping[str, Any] = field(default_factory=dict)
    always_stream: bool = False
    plain_schemas: bool = False
    reads_any_tool_choice: bool = True
    embedding_batch: int = 64
    path: str = ""
    defaults: Mapping[str, Any] = field(default_factory=dict)
    seed_field: str = "seed"
    strict: Literal["strict", "narrow strict", "ignored"] = "strict"
    needs_items: bool = False
    short_ids: bool = False


_ROWS = [
    Provider(
        "openai",
        "https://api.openai.com/v1",
        ("OPENAI_API_KEY",),
        url_variables=("OPENAI_BASE_URL", "OPENAI_API_BASE"),
        hosts=r"(\w+\.)?api\.openai\.com",
        families=r"gpt-(?!oss)|chatgpt-|o\d",
        api="responses",
        max_tokens_field="max_completion_tokens",
    ),
    Provider(
        "azure",
        "",
        ("AZURE_OPENAI_API_KEY",),
        url_variables=("AZURE_OPENAI_ENDPOINT",),
        hosts=r"[\w-]+\.(openai|services\.ai|cognitiveservices)\.azure\.com",
        path="/openai/v1",
        max_tokens_field="max_completion_tokens",
    ),
    Provider(
        "deepseek",
        "https://api.deepseek.com",
        ("DEEPSEEK_API_KEY",),
        hosts=r"api\.deepseek\.com",
        families="deepseek-",
        strict_url="https://api.deepseek.com/beta",
        message_defaults={"reasoning_content": ""},
        thinking_off={"thinking": {"type": "disabled"}},
        strict="narrow strict",
    ),
    Provider(
        "dashscope",
        "https://dashscope.aliyuncs.com/compatible-mode/v1",
        ("DASHSCOPE_API_KEY",),
        hosts=r"dashscope(-\w+)?\.aliyuncs\.com|[\w.-]+\.maas\.aliyuncs\.com",
        families="qwen|qwq",
        thinking_off={"enable_thinking": False},
        always_stream=True,
        embedding_batch=10,
        defaults={"parallel_tool_calls": True},
    ),
    Provider(
        "gemini",
        "https://generativelanguage.googleapis.com/v1beta/openai",
        ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
        hosts=r"generativelanguage\.googleapis\.com",
        families="gemini-",
        seed_field="",
        needs_items=True,
        foreign_call_fields={
            "extra_content": {"google": {"thought_signature": "skip_thought_signature_validator"}}
        },
    ),
    Provider(
        "anthropic",
        "https://api.anthropic.com/v1",
        ("ANTHROPIC_API_KEY",),
        hosts=r"api\.anthropic\.com",
        families="claude-",
        strict="ignored",
    ),
    Provider(
        "openrouter",
        "https://openrouter.ai/api/v1",
        ("OPENROUTER_API_KEY",),
        hosts=r"openrouter\.ai",
    ),
    Provider("groq", "https://api.groq.com/openai/v1", ("GROQ_API_KEY",), hosts=r"api\.groq\.com"),
    Provider(
        "mistral",
        "https://api.mistral.ai/v1",
        ("MISTRAL_API_KEY",),
        hosts=r"api\.mistral\.ai",
        defaults={"stream_options": None},
        seed_field="random_seed",
        short_ids=True,
    ),
    Provider("xai", "https://api.x.ai/v1", ("XAI_API_KEY",), hosts=r"api\.x\.ai", families="grok-"),
    Provider(
        "kimi",
        "https://api.moonshot.cn/v1",
        ("MOONSHOT_API_KEY",),
        hosts=r"api\.moonshot\.(cn|ai)",
        families="kimi-|moonshot-",
    ),
    Provider(
        "glm",
        "https://open.bigmodel.cn/api/paas/v4",
        ("ZHIPUAI_API_KEY", "ZAI_API_KEY"),
        hosts=r"open\.bigmodel\.cn|api\.z\.ai",
        families="glm-",
    ),
    Provider(
        "siliconflow",
        "https://api.siliconflow.cn/v1",
        ("SILICONFLOW_API_KEY",),
        hosts=r"api\.siliconflow\.(cn|com)",
    ),
    Provider(
        "lmstudio",
        "http://127.0.0.1:1234/v1",
        ("LM_STUDIO_API_KEY",),
        self_hosted=True,
        reads_any_tool_choice=False,
    ),
    Provider(
        "ollama",
        "http://127.0.0.1:11434/v1",
        url_variables=("OLLAMA_HOST",),
        strict="ignored",
        self_hosted=True,
        plain_schemas=True,
        reads_any_tool_choice=False,
    ),
    Provider("vllm", "http://127.0.0.1:8000/v1", ("VLLM_API_KEY",), self_hosted=True),
    Provider(
        "llamacpp",
        "http://127.0.0.1:8080/v1",
        ("LLAMA_API_KEY",),
        self_hosted=True,
        reads_any_tool_choice=False,
    ),
]
PROVIDERS = {row.name: row for row in _ROWS}
SPELLINGS = {"qwen": "dashscope", "google": "gemini", "llama.cpp": "llamacpp"}
SPELLINGS |= {"moonshot": "kimi", "zhipu": "glm"}
# On a server of one's own, "mistral:7b" is a model's name and tag.
ALSO_MODELS = {*SPELLINGS, "mistral", "kimi", "glm"}
# Any other server that speaks Chat Completions.
OTHER = Provider("", self_hosted=True)
