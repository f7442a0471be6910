"""SmolLM3's layers on ONNX Runtime, built in memory from the same GGUF file that llama.cpp runs.

ONNX Runtime picks its instructions for the processor at hand, so it reads a prompt faster than the
portable llama.cpp wheel. Both multiply 8-bit weights by 8-bit activations.
It also gives what the server cannot: any attention mask, and the probabilities at every position.
"""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime

from toolkit.models.embedded.reader import Array
from toolkit.models.embedded.releases import Q8_0, WEIGHTS_A_SCALE
from toolkit.models.embedded.weights import read_manifest

_HEADER = '<ir_version: 10, opset_import: ["" : 23, "com.microsoft" : 1]>'

_LAYER = """
layer (float[1, n, d] x, float[1, n, r] cos, float[1, n, r] sin, float[rows, all] mask,
       float16[1, m, e] past_keys, float16[1, m, e] past_values)
   => (float[1, n, d] y, float16[1, n, e] keys, float16[1, n, e] values) {{
    normed = RMSNormalization <epsilon = {epsilon:e}> (x, attn_norm)
    q = {attn_q} (normed, attn_q, attn_q_scales)
    k = {attn_k} (normed, attn_k, attn_k_scales)
    v = {attn_v} (normed, attn_v, attn_v_scales)
    turned_q = RotaryEmbedding <interleaved = 1, num_heads = {heads}> (q, cos, sin)
    turned_k = RotaryEmbedding <interleaved = 1, num_heads = {key_heads}> (k, cos, sin)
    keys = Cast <to = 10> (turned_k)
    values = Cast <to = 10> (v)
    half_keys = Concat <axis = 1> (past_keys, keys)
    half_values = Concat <axis = 1> (past_values, values)
    {attention}
    mixed = {attn_output} (attended, attn_output, attn_output_scales)
    middle = Add (x, mixed)
    renormed = RMSNormalization <epsilon = {epsilon:e}> (middle, ffn_norm)
    gate = {ffn_gate} (renormed, ffn_gate, ffn_gate_scales)
    up = {ffn_up} (renormed, ffn_up, ffn_up_scales)
    opened = com.microsoft.QuickGelu <alpha = 1.0> (gate)
    gated = Mul (opened, up)
    down = {ffn_down} (gated, ffn_down, ffn_down_scales)
    y = Add (middle, down)
}}"""

# ONNX's own Attention would add up its sums in an order that depends on what else is in the pass.
# Rounding to 8 bits then grows a change in the last digit to several points of probability. With
# the sums in 64 bits, a prompt gets the same probabilities alone, in a batch, or token by token.
# Query heads are grouped by the key head that they share: [key heads, tokens x group, head size].
_ATTENTION = """
    by_key_head = Constant <value_ints = [-1, {key_heads}, {size}]> ()
    by_group = Constant <value_ints = [-1, {key_heads}, {group}, {size}]> ()
    by_token = Constant <value_ints = [{key_heads}, -1, {group}, {size}]> ()
    by_row = Constant <value_ints = [{key_heads}, -1, {size}]> ()
    joined = Constant <value_ints = [1, -1, {width}]> ()
    last = Constant <value_ints = [-1]> ()
    q1 = Reshape (turned_q, by_group)
    q2 = Transpose <perm = [1, 0, 2, 3]> (q1)
    all_queries = Reshape (q2, by_row)
    k1 = Reshape (half_keys, by_key_head)
    k2 = Transpose <perm = [1, 0, 2]> (k1)
    all_keys = Cast <to = 1> (k2)
    v1 = Reshape (half_values, by_key_head)
    v2 = Transpose <perm = [1, 0, 2]> (v1)
    v3 = Cast <to = 1> (v2)
    all_values = Cast <to = 11> (v3)
    scores = com.microsoft.FusedMatMul <transB = 1, alpha = {scale:e}> (all_queries, all_keys)
    seen = Add (scores, mask)
    highest = ReduceMax (seen, last)
    lowered = Sub (seen, highest)
    raised = Exp (lowered)
    weights = Cast <to = 11> (raised)
    total = ReduceSum (weights, last)
    weighted = MatMul (weights, all_values)
    mean = Div (weighted, total)
    a1 = Cast <to = 1> (mean)
    a2 = Reshape (a1, by_token)
    a3 = Transpose <perm = [1, 0, 2, 3]> (a2)
    attended = Reshape (a3, joined)
"""

_HEAD = """
head (float[n, d] x) => (float[n, vocabulary] probabilities) {{
    normed = RMSNormalization <epsilon = {epsilon:e}> (x, output_norm)
    logits = {token_embd} (normed, token_embd, token_embd_scales)
    probabilities = Softmax (logits)
}}"""


class Network:
    """Turns tokens into hidden states, and hidden states into next-token probabilities.

    Each layer is a session of its own, so that loading never holds two copies of the weights.
    """

    def __init__(self, path: Path, threads: int) -> None:
        onnxruntime.disable_telemetry_events()
        memory = onnxruntime.OrtMemoryInfo(
            "Cpu",
            onnxruntime.OrtAllocatorType.ORT_ARENA_ALLOCATOR,
            0,
            onnxruntime.OrtMemType.DEFAULT,
        )
        onnxruntime.create_and_register_allocator(memory, onnxruntime.OrtArenaCfg(0, 1, -1, -1))
        manifest = read_manifest(path)
        config, tensors = manifest["config"], manifest["tensors"]

        def load(graph: str, prefix: str, names: list[str]) -> onnxruntime.InferenceSession:
            arrays = {name.removeprefix(prefix): _map(path, *tensors[name]) for name in names}
            return _session(graph, arrays, config, threads)

        def load_layer(number: int) -> onnxruntime.InferenceSession:
            prefix = f"blk.{number}."
            return load(_LAYER, prefix, [name for name in tensors if name.startswith(prefix)])

        with ThreadPoolExecutor(min(threads, 4)) as pool:
            self.layers = list(pool.map(load_layer, range(config["num_hidden_layers"])))
        self._head = load(_HEAD, "", ["output_norm", "token_embd"])
        self._embeddings = _map(path, *tensors["token_embd"])
        self.width: int = config["hidden_size"]
        size = self.width // config["num_attention_heads"]
        self.key_width: int = size * config["num_key_value_heads"]
        self._group = self.width // self.key_width
        # Despite the name, 1 means that a layer does rotate.
        self._rotates: list[int] = config["no_rope_layers"]
        self._frequencies = config["rope_theta"] ** (-np.arange(0, size, 2) / size)

    def run(self, tokens: Array, positions: Array, mask: Array, cache: Array, start: int) -> Array:
        """Give the tokens' hidden states, and write their keys and values to `cache` at `start`.

        Args:
            mask: A row for each token, true for the cached and new tokens that it may see.
            cache: Indexed by layer, keys or values, token and feature.
        """
        angles = positions[None, :, None] * self._frequencies
        turned = {"cos": np.cos(angles).astype("f4"), "sin": np.sin(angles).astype("f4")}
        unturned = {"cos": np.ones_like(turned["cos"]), "sin": np.zeros_like(turned["sin"])}
        seen = np.where(mask, np.float32(0), np.float32("-inf")).repeat(self._group, axis=0)
        rows = self._embeddings[tokens]
        scaled = rows["values"] * rows["scale"][..., None].astype(np.float32)
        state: Array = scaled.reshape(1, len(tokens), self.width)
        new = slice(start, start + len(tokens))
        for layer, rotates, (keys, values) in zip(self.layers, self._rotates, cache, strict=True):
            past = {"past_keys": keys[None, :start], "past_values": values[None, :start]}
            inputs = {"x": state, "mask": seen, **past, **(turned if rotates else unturned)}
            state, keys[new], values[new] = layer.run(None, inputs)
        return state.reshape(len(tokens), self.width)

    def probabilities(self, states: Array) -> Array:
        return np.asarray(self._head.run(None, {"x": states})[0])


def _map(path: Path, offset: int, shape: list[int]) -> Array:
    if len(shape) == 1:
        return np.fromfile(path, np.float32, shape[0], offset=offset)
    return np.asarray(np.memmap(path, Q8_0, "r", offset, (shape[0], shape[1] // 32)))


def _session(
    graph: str, tensors: dict[str, Array], config: dict[str, Any], threads: int
) -> onnxruntime.InferenceSession:
    heads, key_heads = config["num_attention_heads"], config["num_key_value_heads"]
    width = config["hidden_size"]
    blanks = {"epsilon": config["rms_norm_eps"], "heads": heads, "key_heads": key_heads}
    shape = {"group": heads // key_heads, "size": width // heads, "width": width}
    blanks["attention"] = _ATTENTION.format(**blanks, **shape, scale=(width // heads) ** -0.5)
    arrays = {}
    for name, tensor in tensors.items():
        arrays[name] = tensor
        if tensor.dtype.names:
            # GGUF stores signed bytes; this operator takes unsigned ones, centred on 128.
            unsigned = tensor["values"].view(np.uint8) ^ 128
            arrays[name] = unsigned.reshape(len(tensor), -1, WEIGHTS_A_SCALE)
            scales = tensor["scale"][:, :: WEIGHTS_A_SCALE // 32]
            arrays[f"{name}_scales"] = scales.astype(np.float32)
            blanks[name] = (
                f"com.microsoft.MatMulNBits <N = {len(tensor)}, K = {tensor.shape[1] * 32}, "
                f"bits = 8, block_size = {WEIGHTS_A_SCALE}, accuracy_level = 4>"
            )
    model = onnx.parser.parse_model(_HEADER + graph.format(**blanks))
    for name, array in arrays.items():
        kind = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
        placeholder = model.graph.initializer.add(name=name, data_type=kind, dims=array.shape)
        placeholder.data_location = onnx.TensorProto.EXTERNAL
        placeholder.external_data.add(key="location", value="memory")
    values = [onnxruntime.OrtValue.ortvalue_from_numpy(array) for array in arrays.values()]
    options = onnxruntime.SessionOptions()
    options.add_external_initializers(list(arrays), values)
    options.intra_op_num_threads = threads
    options.enable_mem_pattern = False
    # The layers take turns, so they share their scratch memory and do not spin while waiting.
    options.add_session_config_entry("session.use_env_allocators", "1")
    options.add_session_config_entry("session.use_device_allocator_for_initializers", "1")
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return onnxruntime.InferenceSession(
        model.SerializeToString(), options, ["CPUExecutionProvider"]
    )
