"""A small BERT sentence encoder on ONNX Runtime, with no torch.

Embedding models are published as safetensors weights, and only some also as ONNX. They share one
architecture, so the graph is written out here and filled with the publisher's own weights.
"""

import json
import os
from functools import cache
from importlib.util import find_spec
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from toolkit.util.errors import ToolkitError, needs

MAX_TOKENS = 128

_FILES = ("config.json", "1_Pooling/config.json", "tokenizer.json", "model.safetensors")
_WORDS = "embeddings.word_embeddings.weight"


class Encoder:
    """Turns a text into a vector. `folder` holds a sentence-transformers model."""

    def __init__(self, folder: Path) -> None:
        with needs("index"):
            from tokenizers import Tokenizer
        import ml_dtypes  # noqa: F401  teaches NumPy the bfloat16 of some weights
        from safetensors import safe_open

        config, pooling = (json.loads((folder / name).read_bytes()) for name in _FILES[:2])
        if config["model_type"] not in ("bert", "xlm-roberta") or config["hidden_act"] != "gelu":
            raise ValueError(f"it is of type {config['model_type']}, not BERT or XLM-RoBERTa")
        self._first_token_only = pooling["pooling_mode_cls_token"]

        tokenizer: Any = Tokenizer.from_file(str(folder / "tokenizer.json"))
        # transformers holds many machines to tokenizers 0.x, which has no compile step.
        self._tokenizer = tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer

        file: Any = safe_open(folder / "model.safetensors", "numpy")
        names = [name for name in file.keys() if name != _WORDS]  # noqa: SIM118  not a dict
        weights = {name: file.get_tensor(name).astype(np.float32) for name in names}
        # The word table is most of the file, so it stays on disk and is read a row at a time.
        self._words = file.get_slice(_WORDS)
        first = config["pad_token_id"] + 1 if config["model_type"] == "xlm-roberta" else 0
        self._positions = (
            weights["embeddings.position_embeddings.weight"][first:]
            + weights["embeddings.token_type_embeddings.weight"][0]
        )
        self._session = _session(_graph(config, weights))

    def encode(self, text: str) -> NDArray[np.float32]:
        encoding = self._tokenizer.encode(text)
        *tokens, closing = compress(encoding.ids, encoding.attention_mask)
        tokens = [*tokens[: MAX_TOKENS - 1], closing]
        words = np.concatenate([self._words[token : token + 1] for token in tokens])
        inputs = words.astype(np.float32) + self._positions[: len(tokens)]
        states = self._session.run(None, {"inputs": inputs[None]})[0][0]
        return np.asarray(states[0] if self._first_token_only else states.mean(axis=0))


@cache
def load_encoder(source: str) -> Encoder:
    """Load a folder or a Hugging Face repository, which may end in "@revision"."""
    folder = Path(source).expanduser()
    if not folder.is_dir():
        folder = _download(source)
    try:
        return Encoder(folder)
    except ToolkitError:
        raise
    except Exception as error:  # safetensors, tokenizers and onnxruntime share no narrower class
        raise ToolkitError(
            f"{folder} is not a usable sentence-transformers model: {error}. If it is a damaged "
            "download, delete its files and try again."
        ) from error


def _download(source: str) -> Path:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    repository, _, revision = source.partition("@")
    try:
        for name in _FILES:
            path = try_to_load_from_cache(repository, name, revision=revision or None)
            if not isinstance(path, str):
                path = hf_hub_download(repository, name, revision=revision or None)
    except Exception as error:  # the hub passes on its HTTP client's errors as they are
        raise ToolkitError(
            f"The embedding model {repository} could not be downloaded ({error}). Set HF_ENDPOINT "
            'to a mirror, give embeddings="local:FOLDER", or match words only with embeddings=None.'
        ) from error
    return Path(str(path)).parent


def _session(model: bytes) -> Any:
    if find_spec("onnxruntime") is None:
        # ONNX Runtime comes late to each new Python. This gives the same vectors, more slowly.
        from onnx.reference import ReferenceEvaluator

        return ReferenceEvaluator(model)
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    # One short text is too little work to share. Many texts get a thread each.
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def _graph(config: dict[str, Any], weights: dict[str, NDArray[np.float32]]) -> bytes:
    from onnx import TensorProto, helper, numpy_helper

    nodes: list[Any] = []
    constants: list[Any] = []

    def step(operator: str, *inputs: Any, **attributes: Any) -> str:
        """Add a node, and give its output's name. An input is such a name or an array."""
        names = []
        for value in inputs:
            if not isinstance(value, str):
                constants.append(numpy_helper.from_array(value, f"constant{len(constants)}"))
            names.append(value if isinstance(value, str) else constants[-1].name)
        nodes.append(helper.make_node(operator, names, [f"step{len(nodes)}"], **attributes))
        return str(nodes[-1].output[0])

    def linear(state: str, name: str) -> str:
        product = step("MatMul", state, weights[f"{name}.weight"].T)
        return step("Add", product, weights[f"{name}.bias"])

    def norm(state: str, name: str) -> str:
        scale, shift = weights[f"{name}.LayerNorm.weight"], weights[f"{name}.LayerNorm.bias"]
        return step("LayerNormalization", state, scale, shift, epsilon=config["layer_norm_eps"])

    state = norm("inputs", "embeddings")
    for number in range(config["num_hidden_layers"]):
        layer = f"encoder.layer.{number}"
        parts = [linear(state, f"{layer}.attention.self.{x}") for x in ("query", "key", "value")]
        heads = config["num_attention_heads"]
        mixed = step("Attention", *parts, q_num_heads=heads, kv_num_heads=heads)
        mixed = linear(mixed, f"{layer}.attention.output.dense")
        state = norm(step("Add", state, mixed), f"{layer}.attention.output")
        wide = step("Gelu", linear(state, f"{layer}.intermediate.dense"))
        state = norm(step("Add", state, linear(wide, f"{layer}.output.dense")), f"{layer}.output")

    shape: list[int | str] = [1, "tokens", config["hidden_size"]]
    start, end = (
        helper.make_tensor_value_info(x, TensorProto.FLOAT, shape) for x in ("inputs", state)
    )
    model = helper.make_model(
        helper.make_graph(nodes, "encoder", [start], [end], constants),
        opset_imports=[helper.make_opsetid("", 23)],
        ir_version=10,
    )
    return bytes(model.SerializeToString())
