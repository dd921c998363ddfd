"""The paged kernel and the graph runner: on a GPU if the tests may use one, and otherwise in Triton's interpreter."""

from random import Random

import pytest
import torch
from builders import plain_greedy, random_network
from trees import random_branches, token_by_token

from toolload.eval.models import decoding, runner
from toolload.eval.models.decoding import GPU_PACE, TreeDecoder
from toolload.eval.models.paged import PagedTree, build_layout
from toolload.eval.models.runner import GraphRunner, find_graph_unsupported_reason
from toolload.eval.models.sharing import enable_sharing

pytest.importorskip("triton")
pytestmark = pytest.mark.gpu

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
DTYPES = [torch.float32, *([torch.bfloat16] if torch.cuda.is_available() else [])]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(("group_size", "head_size"), [(1, 8), (3, 80), (4, 128), (7, 64)])
def test_paged_kernel_equals_attention_token_by_token(monkeypatch, group_size, head_size, dtype):
    monkeypatch.setattr("toolload.eval.models.paged_kernel.MAX_PROGRAMS", 3)
    branches = random_branches(Random(group_size))
    torch.manual_seed(0)
    token_count = sum(branch.length for branch in branches)
    queries = torch.randn(token_count + 2, 2 * group_size, head_size, device=DEVICE, dtype=dtype)
    pairs = torch.full((900, 2, 2 * head_size), torch.nan, device=DEVICE, dtype=dtype)
    written = sorted({slot for branch in branches for slot in branch.path})
    pairs[written] = torch.randn_like(pairs[written])
    actual = PagedTree(torch.from_numpy(build_layout(branches)).to(DEVICE), None).attend(queries, pairs, 0.2)
    expected = token_by_token(branches, queries[:-2].float(), pairs.float(), 0.2)
    tolerance = 1e-4 if dtype == torch.float32 else 0.03
    torch.testing.assert_close(actual[:-2].float(), expected, atol=tolerance, rtol=tolerance)
    assert not actual[-2:].any()


@pytest.fixture
def captures(monkeypatch):
    """Count the captures. Without a GPU, a replay repeats the captured call and checks the addresses that it held."""
    calls, capture_graph = [], runner.capture_graph

    def capture(compute, pool):
        calls.append(compute)
        if DEVICE.type == "cuda":
            return capture_graph(compute, pool)
        (owner,) = (cell.cell_contents for cell in compute.__closure__ if isinstance(cell.cell_contents, GraphRunner))
        captured = [owner._layout, *owner._cache._layers.values()]

        def replay():
            logits = compute()
            assert list(map(id, captured)) == list(map(id, [owner._layout, *owner._cache._layers.values()]))
            return logits

        return replay, None

    monkeypatch.setattr(runner, "capture_graph", capture)
    if DEVICE.type == "cpu":
        monkeypatch.setattr(torch.cuda, "get_sync_debug_mode", lambda: 0)
        monkeypatch.setattr(torch.cuda, "set_sync_debug_mode", lambda _: None)
    return calls


def create_model():
    model = random_network("qwen3", lora=True, num_hidden_layers=2).to(DEVICE)
    assert enable_sharing(model.get_base_model())
    return model


def test_graph_decoding_equals_greedy_decoding_while_the_cache_grows(monkeypatch, captures):
    monkeypatch.setattr(decoding, "create_runner", GraphRunner)
    monkeypatch.setattr(runner, "GRAPH_SIZES", (4, 16))
    model, rng = create_model(), Random(0)
    decoder, expected = TreeDecoder(model, frozenset(), 12, GPU_PACE), {}
    prefix = decoder.prefill([rng.randrange(50) for _ in range(20)])
    for length in (1, 3, 9):
        prompt, stream = prefix.tokens + [rng.randrange(50) for _ in range(length)], decoder.open(prefix)
        expected[stream] = plain_greedy(model, prompt, len(prompt) + 18, ())
        decoder.ask(stream, prompt, [*expected[stream][:2], 7, 7], len(prompt) + 18)
    assert {stream: stream.reply for _ in range(20) for stream in decoder.step()} == expected
    assert len(captures) > 1


def test_trial_accepts_the_kernel_and_names_a_wrong_or_failing_one(monkeypatch, captures):
    def raise_error(*_):
        raise RuntimeError("no C compiler\nand more")

    model = create_model()
    assert find_graph_unsupported_reason(model) is None
    monkeypatch.setattr(PagedTree, "attend", lambda _, queries, *__: queries)
    assert find_graph_unsupported_reason(model) == "their results differ"
    monkeypatch.setattr(PagedTree, "attend", raise_error)
    assert find_graph_unsupported_reason(model) == "RuntimeError: no C compiler"


@pytest.mark.skipif(DEVICE.type != "cuda", reason="needs a GPU")
def test_layer_that_reads_from_the_gpu_is_not_captured(captures):
    model = create_model()
    model.get_base_model().model.norm.register_forward_hook(lambda _, __, output: output + 0 * output.sum().item())
    assert "synchroniz" in find_graph_unsupported_reason(model)
    assert not captures
