"""The public names. `__init__.py` reads this list, and so do editors and type checkers."""

from .builtin.index import ToolIndex as ToolIndex
from .core.agent import Agent as Agent, Run as Run, create_agent as create_agent
from .core.executor import ToolNode as ToolNode
from .core.messages import (
    REMOVE_ALL_MESSAGES as REMOVE_ALL_MESSAGES,
    AIMessage as AIMessage,
    AIMessageChunk as AIMessageChunk,
    HumanMessage as HumanMessage,
    RemoveMessage as RemoveMessage,
    SystemMessage as SystemMessage,
    ToolMessage as ToolMessage,
)
from .core.model import ChatModel as ChatModel
from .core.runtime import (
    Command as Command,
    MessagesState as MessagesState,
    Runtime as Runtime,
    ToolRuntime as ToolRuntime,
    tools_condition as tools_condition,
)
from .core.support.stores import InMemoryStore as InMemoryStore, SQLiteStore as SQLiteStore
from .core.tools import BaseTool as BaseTool, StructuredTool as StructuredTool, tool as tool
from .experiments.cases import (
    load_cases as load_cases,
    sample_cases as sample_cases,
    save_cases as save_cases,
    split_cases as split_cases,
)
from .experiments.compare import compare as compare, estimate as estimate, evaluate as evaluate
from .experiments.comparison import Comparison as Comparison
from .experiments.drafting import draft_cases as draft_cases
from .experiments.improving import improve as improve
from .experiments.sets import case_set as case_set
from .experiments.sweeps import (
    sweep_distractors as sweep_distractors,
    sweep_models as sweep_models,
    sweep_position as sweep_position,
    sweep_retrieval as sweep_retrieval,
)
from .experiments.variants import Variant as Variant
from .experiments.why import probabilities as probabilities, sentence_effects as sentence_effects
from .interop.loading import load_tools as load_tools
from .models.scripted import ScriptedModel as ScriptedModel
from .models.sharing import (
    export_recordings as export_recordings,
    load_recordings as load_recordings,
)
from .models.specs import chat_model as chat_model
from .notebook.extension import (
    load_ipython_extension as load_ipython_extension,
    unload_ipython_extension as unload_ipython_extension,
)
from .util.errors import (
    ArgumentError as ArgumentError,
    ModelError as ModelError,
    ReplayMiss as ReplayMiss,
    ToolException as ToolException,
    ToolkitError as ToolkitError,
)

__version__: str
