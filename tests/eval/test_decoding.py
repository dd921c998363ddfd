from random import Random

import pytest
import torch
from builders import plain_greedy, random_network

from toolload.eval.models.decoding import CPU_PACE, GPU_PACE, TreeDecoder
from toolload.eval.models.sharing import enable_sharing

STOP = frozenset({2, 3})


@pytest.mark.parametrize(
    ("architecture", "row_tokens", "pace"),
    [("llama", 2048, CPU_PACE), ("llama", 7, GPU_PACE), ("qwen3", 40, CPU_PACE), ("qwen2", 2048, GPU_PACE)],
)
def test_tokens_equal_plain_greedy_decoding_whatever_the_draft(architecture, row_tokens, pace):
    rng = Random(row_tokens)
    plain, network = random_network(architecture), random_network(architecture)
    assert enable_sharing(network)

    def noise(most):
        return [rng.randrange(50) for _ in range(rng.randint(1, most))]

    decoder = TreeDecoder(network, STOP, row_tokens, pace)
    prefixes = [decoder.prefill(tokens) for tokens in ([], [7], noise(30), noise(30))]
    expected, questions_left = {}, {}

    def ask(stream):
        # Templates that rewrite history make a prompt leave its past, even inside the shared prefix.
        prompt = stream.tokens[: rng.choice([None, None, rng.randint(0, len(stream.tokens))])] + noise(6)
        max_length = len(prompt) + rng.randint(1, 12)
        right = expected[stream] = plain_greedy(plain, prompt, max_length, STOP)
        draft = rng.choice([[], right, right + noise(5), right[: rng.randint(0, len(right))] + noise(5), noise(20)])
        decoder.ask(stream, prompt, draft, max_length)

    for _ in range(12):
        stream = decoder.open(rng.choice(prefixes))
        questions_left[stream] = 3
        ask(stream)
    while questions_left:
        for stream in decoder.step():
            assert stream.reply == expected[stream]
            questions_left[stream] -= 1
            if questions_left[stream]:
                ask(stream)
            else:
                decoder.close(stream)
                del questions_left[stream]
    for prefix in prefixes:
        decoder.close(prefix)
    assert decoder.cache.used == 0


def test_long_prefix_and_prompt_are_run_in_rows_within_the_budget():
    model, row_sizes, prompt = random_network(), [], list(range(4, 45))
    expected = plain_greedy(model, prompt, 44, ())
    assert enable_sharing(model)
    model.model.embed_tokens.register_forward_hook(lambda _, inputs, __: row_sizes.append(inputs[0].numel()))
    decoder = TreeDecoder(model, frozenset(), 8)
    decoder.ask(decoder.open(decoder.prefill(prompt[:20])), prompt, [], 44)
    assert [stream.reply for _ in range(3) for stream in decoder.step()] == [expected]
    assert max(row_sizes) == 8


def test_a_right_draft_takes_one_pass():
    network = random_network()
    right = plain_greedy(network, [5, 6, 7], 13, ())
    assert enable_sharing(network)
    decoder = TreeDecoder(network, frozenset(), 2048)
    decoder.ask(decoder.open(decoder.prefill([5])), [5, 6, 7], right, 13)
    assert [stream.reply for stream in decoder.step()] == [right]


def test_a_reply_that_another_stream_wrote_is_drafted_from_it():
    network = random_network()
    right = plain_greedy(network, [5, 6, 7], 43, ())
    assert enable_sharing(network)
    decoder, passes = TreeDecoder(network, frozenset(), 2048), []
    for _ in range(2):
        decoder.ask(stream := decoder.open(decoder.prefill([])), [5, 6, 7], [], 43)
        passes.append(next(count for count in range(1, 41) if decoder.step()))
        assert stream.reply == right
    assert passes[1] <= 8 < passes[0]


def test_a_burst_moves_nothing_to_or_from_the_device_between_its_passes(monkeypatch):
    network, events = random_network(), []
    right = plain_greedy(network, [5, 6, 7], 8, ())
    assert enable_sharing(network)
    decoder = TreeDecoder(network, frozenset(), 2048, GPU_PACE)
    decoder.ask(decoder.open(decoder.prefill([5])), [5, 6, 7], [], 8)
    assert not decoder.step()

    def note(owner, name):
        plain = getattr(owner, name)

        def noted(first, *rest, **options):
            if owner is torch.Tensor or not isinstance(first, torch.Tensor):
                events.append("copy")
            return plain(first, *rest, **options)

        monkeypatch.setattr(owner, name, noted)

    for name in ("tolist", "item", "__bool__", "__int__"):
        note(torch.Tensor, name)
    for name in ("tensor", "as_tensor", "from_numpy"):
        note(torch, name)
    network.register_forward_hook(lambda *_: events.append("pass"))
    assert [stream.reply for stream in decoder.step()] == [right]
    assert events[events.index("pass") :] == ["pass"] * 4 + ["copy"]


def test_a_reply_that_loops_is_drafted_from_itself_and_stays_exact():
    network = random_network()
    for layer in network.model.layers:  # each token then follows from the last alone, so the reply must loop
        layer.self_attn.o_proj.weight.data.zero_()
    right = plain_greedy(network, [5, 6, 7], 203, ())
    assert enable_sharing(network)
    decoder = TreeDecoder(network, frozenset(), 2048)
    decoder.ask(decoder.open(decoder.prefill([5])), [5, 6, 7], [], 203)
    assert [stream.reply for _ in range(100) for stream in decoder.step()] == [right]


UNSHAREABLE = [
    ("mistral", {"sliding_window": 64}),
    ("gemma2", {}),
    ("lfm2", {"layer_types": ["conv", "full_attention", "conv"]}),
    ("llama", {"rope_parameters": {"rope_type": "dynamic", "factor": 2.0, "rope_theta": 1e4}}),
]


@pytest.mark.parametrize(("architecture", "settings"), UNSHAREABLE)
def test_models_that_a_tree_would_get_wrong_are_not_shared(architecture, settings):
    assert not enable_sharing(random_network(architecture, **settings))


def test_a_layer_that_mixes_neighbours_is_caught_even_if_the_config_hides_it():
    network = random_network()
    network.model.layers[0].mlp.register_forward_hook(lambda _, __, output: output.cumsum(1))
    assert not enable_sharing(network)
    assert network.config._attn_implementation == "sdpa"
