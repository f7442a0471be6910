"""LangChain's names that have another spelling here. docs/langchain.md has the table."""

from collections.abc import Mapping

_AGENT = "create_agent(model, tools)"
_MODEL = 'chat_model("openai:NAME", temperature=0)'
_REPLACE = "tool.replace(handle_tool_error=True), or any other option"

NAMES = {
    **dict.fromkeys(("create_react_agent", "create_tool_calling_agent", "AgentExecutor"), _AGENT),
    **dict.fromkeys(("ChatOpenAI", "init_chat_model"), _MODEL),
    **dict.fromkeys(("FAISS", "OpenAIEmbeddings"), "ToolIndex(tools).search(query, k)"),
    **dict.fromkeys(("StateGraph", "START", "END"), "it from langgraph.graph"),
    **dict.fromkeys(("TavilySearchResults", "TavilySearch"), "toolkit.builtin.tavily_tool()"),
    **dict.fromkeys(
        ("WikipediaQueryRun", "WikipediaAPIWrapper"), "toolkit.builtin.wikipedia_tool()"
    ),
    "DuckDuckGoSearchRun": "toolkit.builtin.web_search_tool()",
    "PythonREPLTool": "toolkit.builtin.python_tool()",
    "ShellTool": "toolkit.builtin.shell_tool()",
    "HumanInputRun": "toolkit.builtin.ask_human",
}
TOOL_METHODS = dict.fromkeys(("with_config", "copy", "model_copy"), _REPLACE)


def refuse_old(name: str, table: Mapping[str, str], kind: type[Exception]) -> None:
    """An import needs an ImportError: Python would replace an AttributeError's message."""
    if name in table:
        raise kind(f"{name} is LangChain's spelling. Use {table[name]}.")
