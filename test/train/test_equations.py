"""EDA-PSeg's equations against versions that are written out with loops."""

import cmath
import itertools
import math
import statistics

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from edapseg_core.methods.eda_pseg import matching, nodes, self_training
from edapseg_core.methods.eda_pseg.adapter import (
    GraphAttention,
    GraphMatchingAdapter,
    GraphSettings,
)
from edapseg_core.methods.eda_pseg.nodes import Nodes
from edapseg_core.networks import euler_margin
from edapseg_core.networks.euler_margin import AttentionSettings, EulerMarginLayer
from edapseg_core.networks.network import Network, NetworkSettings


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def naive_sort(tokens):
    means, count = tokens.mean(0).tolist(), tokens.shape[1]
    columns = []
    for rank in range(1, count + 1):
        logits = [(count + 1 - 2 * rank) * s - sum(abs(s - t) for t in means) for s in means]
        columns.append(tokens @ torch.tensor(logits, dtype=tokens.dtype).softmax(0))
    return torch.stack(columns, 1)


def test_the_soft_sort_sorts_well_separated_channels():
    tokens = torch.tensor([[[10.0, 90, -40, 50], [12, 80, -50, 40]]])
    assert_close(euler_margin.margin_projection(tokens), tokens[..., [1, 3, 0, 2]])


def test_equation_3():
    tokens = torch.randn(1, 3, 6)
    amplitude, phase = euler_margin.polar(tokens)
    for n, c in itertools.product(range(3), range(3)):
        expected = cmath.polar(complex(*tokens[0, n, 2 * c : 2 * c + 2].tolist()))
        assert (amplitude[0, n, c].item(), phase[0, n, c].item()) == pytest.approx(
            expected, abs=1e-5
        )


def test_equation_4_is_the_plain_dot_product():
    query, key = torch.randn(2, 1, 5, 8)
    plain = [
        euler_margin.modulate(*euler_margin.polar(x), torch.zeros(4), torch.ones(4), 0.0)
        for x in (query, key)
    ]
    assert_close(plain[0] @ plain[1].mT, query @ key.mT)


@pytest.mark.parametrize(("sort", "modulated"), itertools.product([True, False], repeat=2))
@torch.no_grad()
def test_equation_5_in_the_whole_layer(sort, modulated):
    flags = dict.fromkeys(("amplitude", "phase_scale", "phase_bias"), modulated)
    layer = EulerMarginLayer(8, AttentionSettings(sort=sort, **flags)).double().eval()
    gain, scale, bias = layer.euler.gain, layer.euler.scale, layer.euler.bias
    if modulated:
        gain.normal_(0, 0.3)
        scale.normal_(1, 0.3)
    batch = torch.randn(2, 5, 8, dtype=torch.float64)
    for tokens, actual in zip(batch, layer(batch), strict=True):
        query, key, value = layer.query(tokens), layer.key(tokens), layer.value(tokens)
        if sort:
            query, key = naive_sort(query), naive_sort(key)
        scores = torch.zeros(2, 5, 5, dtype=torch.float64)
        for i, j, c in itertools.product(range(5), range(5), range(4)):
            q, k = (complex(*x[2 * c : 2 * c + 2].tolist()) for x in (query[i], key[j]))
            angle = scale[c].item() * (cmath.phase(q) - cmath.phase(k)) + bias[c].item()
            scores[c // 2, i, j] += (
                math.exp(2 * gain[c]) * abs(q) * abs(k) * cmath.exp(1j * angle).real
            )
        heads = [(scores[h] / 2).softmax(1) @ value[:, 4 * h : 4 * h + 4] for h in range(2)]
        assert_close(actual, layer.norm(tokens + layer.output(torch.cat(heads, 1))))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
@pytest.mark.parametrize("size", [0, 1e-20, 1e-7, 1e-5])
def test_gradients_are_finite_at_zero_amplitude(size, dtype):
    projection = euler_margin.EulerProjection(8, AttentionSettings())
    tokens = torch.full((1, 3, 8), size, dtype=dtype, requires_grad=True)
    sum(side.float().sum() for side in projection(tokens, tokens)).backward()
    assert all(x.grad.isfinite().all() for x in (tokens, *projection.parameters()))


def test_parameter_counts_of_the_papers_network():
    def millions(module):
        return sum(parameter.numel() for parameter in module.parameters()) / 1e6

    with torch.device("meta"):
        network = Network(
            NetworkSettings(encoder="mit_b5", head="daformer", attention={}, pretrained=False), 14
        )
        adapter = GraphMatchingAdapter(256, 14, GraphSettings())
    assert round(millions(network) - millions(network.attention), 2) == 85.15
    assert round(millions(network), 1) == 85.4
    assert round(millions(network) + millions(adapter), 1) == 86.3


def test_equation_1(monkeypatch):
    features, labels = torch.randn(300, 6), torch.tensor([0, 1, 3])[torch.randint(3, (300,))]
    probabilities = (2 * torch.randn(300, 4)).softmax(1)
    expected = []
    for c in (0, 1, 3):
        members = [i for i in range(300) if labels[i] == c]
        p = {i: max(probabilities[i].tolist()) for i in members}
        h = {i: -sum(x * math.log(x) for x in probabilities[i].tolist()) for i in members}
        tau_p, tau_h = statistics.median_low(p.values()), statistics.median_low(h.values())
        positive = [i for i in members if p[i] > tau_p and h[i] < tau_h]
        negative = [
            i
            for i in members
            if ((p[i] < tau_p and h[i] > tau_h) if c == 3 else (p[i] <= tau_p and h[i] < tau_h))
        ]
        mean, sigma = features[members].mean(0), features[members].std(correction=0)
        for chosen in filter(None, (positive, negative)):
            nearest = sorted(chosen, key=lambda i: (features[i] - mean).norm())[:8]
            expected += [(c, *features[i].tolist()) for i in nearest] + [
                (c, *(mean + sigma).tolist())
            ] * 8
    monkeypatch.setattr(torch, "randn_like", torch.ones_like)
    sampled = nodes.sample_nodes(Nodes(features, labels), probabilities, 8)
    actual = [
        (c, *row) for c, row in zip(sampled.labels.tolist(), sampled.features.tolist(), strict=True)
    ]
    assert np.allclose(sorted(actual), sorted(expected), atol=1e-5)


def test_memory_and_completion(monkeypatch):
    memory = torch.randn(3, 4)
    own = Nodes(torch.randn(2, 4), torch.tensor([0, 0]))
    other = Nodes(torch.randn(4, 4), torch.tensor([0, 2, 2, 2]))
    monkeypatch.setattr(torch, "randn_like", torch.ones_like)
    completed = nodes.complete(own, other, memory)
    assert completed.labels.tolist() == [0, 0, 2, 2, 2]
    assert_close(
        completed.features[2:], (memory[2] + other.features[1:].std(correction=0)).expand(3, 4)
    )
    expected = torch.stack([0.9 * memory[0] + 0.1 * own.features.mean(0), memory[1], memory[2]])
    nodes.remember(memory, own)
    assert_close(memory, expected)


@torch.no_grad()
def test_graph_attention_equals_torchs_own():
    ours, theirs = GraphAttention(6).eval(), torch.nn.MultiheadAttention(6, 1).eval()
    theirs.in_proj_weight.copy_(
        torch.cat([part.weight for part in (ours.query, ours.key, ours.value)])
    )
    theirs.in_proj_bias.copy_(torch.cat([part.bias for part in (ours.query, ours.key, ours.value)]))
    theirs.out_proj.load_state_dict(ours.output.state_dict())
    own, context = torch.randn(4, 6), torch.randn(7, 6)
    attended, edges = theirs(own, context, context)
    assert_close(ours(own, context), (ours.norm(own + attended), edges))


@torch.no_grad()
def test_affinity_and_sinkhorn():
    phi, source, target = matching.Affinity(4), torch.randn(3, 4), torch.randn(5, 4)
    pairs = [
        [phi.score(phi.hidden(torch.cat([phi.source(s), phi.target(t)])).relu()) for t in target]
        for s in source
    ]
    affinity = torch.tensor(pairs)
    assert_close(phi(source, target), affinity)
    table = torch.ones(4, 6)
    table[:3, :5] = (
        (affinity - affinity.mean()) / (affinity.var(correction=0) + 1e-5).sqrt()
    ).exp()
    for _ in range(20):
        for i in range(3):
            table[i] /= table[i].sum()
        for j in range(5):
            table[:, j] /= table[:, j].sum()
    assert_close(matching.sinkhorn(affinity), table[:3, :5])


def test_equation_2():
    source, target, a = [0, 1, 2, 2], [0, 0, 2], torch.rand(4, 3)
    pairs = list(itertools.product(range(4), range(3)))
    same = [(i, j) for i, j in pairs if source[i] == target[j] != 2]
    expected = np.mean([(a[p] - 1) ** 2 for p in same]) + np.mean(
        [a[p] ** 2 for p in pairs if p not in same]
    )
    wanted = matching.matching_labels(torch.tensor(source), torch.tensor(target), 2)
    assert matching.matching_loss(a, wanted).item() == pytest.approx(expected)

    xs, xt = torch.rand(4, 4), torch.rand(3, 3)
    gaps = [
        sum(xs[i, k] * a[k, j] for k in range(4)) - sum(a[i, k] * xt[k, j] for k in range(3))
        for i, j in pairs
    ]
    assert matching.edge_loss(a, xs, xt).item() == pytest.approx(np.abs(gaps).mean(), 1e-5)

    v = torch.randn(4, 5)
    cosines = [v[i] @ v[j] / v[i].norm() / v[j].norm() for i in (0, 1) for j in (2, 3)]
    assert matching.unknown_loss(Nodes(v, torch.tensor(source)), 2).item() == pytest.approx(
        np.square(cosines).mean(), 1e-5
    )


@pytest.mark.parametrize(
    ("source", "target"),
    itertools.product([[], [0], [1] * 40, [3] * 40, [0, 1] * 20, [0, 1, 3] * 20], repeat=2),
    ids=lambda labels: f"{len(labels)}of{set(labels)}",
)
def test_the_adapter_on_odd_crops(source, target):
    adapter, leaves, domains = GraphMatchingAdapter(8, 4, GraphSettings()), [], []
    for labels in (source, target):
        leaves.append(torch.randn(len(labels), 8, requires_grad=True))
        pixels = Nodes(leaves[-1], torch.tensor(labels, dtype=torch.long))
        domains.append(nodes.sample_nodes(pixels, torch.randn(len(labels), 4).softmax(1), 8))
    losses = adapter(*domains)
    assert bool(losses) == (max(len(source), len(target)) > 1)
    if losses:
        sum(losses.values()).backward()
        assert all(
            x.grad.isfinite().all() for x in (*leaves, *adapter.parameters()) if x.grad is not None
        )
        assert set(adapter.latest.source.labels.tolist()) == set(
            adapter.latest.target.labels.tolist()
        )
        assert (losses["unknown"] > 0) == ({3} < set(adapter.latest.source.labels.tolist()))
    assert adapter.memory.isfinite().all()


def test_pseudo_labels():
    probabilities = torch.tensor(
        [[0.98, 0.01, 0.01], [0.3, 0.65, 0.05], [0.55, 0.4, 0.05], [0.99, 0.005, 0.005]]
    )
    settings = self_training.SelfTrainingSettings(unknown_threshold=0.6)
    filled = torch.tensor([[[1, 1, 1, 0]]]).bool()
    labels, quality = self_training.pseudo_labels(
        probabilities.log().T[None, :, None], filled, settings
    )
    assert labels.flatten().tolist() == [0, 1, 2, 255]
    assert quality.item() == pytest.approx(1 / 3)


def test_each_segment_takes_its_majority():
    labels = torch.tensor([[[0, 2, 2, 255, 1, 0]], [[1, 1, 0, 0, 0, 1]]], dtype=torch.uint8)
    segments = torch.tensor([[[1, 1, 1, 1, 0, 0]], [[1, 1, 1, 2, 2, 2]]])
    assert self_training.vote(labels, segments, 3).flatten().tolist() == [
        2,
        2,
        2,
        255,
        1,
        0,
        1,
        1,
        1,
        0,
        0,
        0,
    ]


def test_class_mix_takes_half_of_the_ids_rounded_up():
    labels = torch.tensor([0, 3, 4, 7, 255], dtype=torch.uint8).repeat(30, 2, 1)
    masks = self_training.class_mix_mask(labels)
    assert (masks.sum(2) == 3).all()
    assert masks[:, 0].equal(masks[:, 1])
    assert masks.any(0).all()


@torch.no_grad()
def test_the_teacher_is_a_moving_average_without_dropout():
    student = Network(NetworkSettings(pretrained=False), 3)
    teacher, history = self_training.Teacher(student, 0.7).train(), []
    for step, expected in enumerate([0, 0.5, 1, 0.7 * 1 + 0.3 * 3]):
        student.classifier[1].bias.fill_(step)
        teacher.follow(student, step)
        history.append((teacher.network.classifier[1].bias[0].item(), expected))
    assert np.allclose(*zip(*history, strict=True))
    pixels = torch.rand(2, 64, 64, 3) * 255
    assert teacher.network(pixels).equal(teacher.network(pixels))
    assert not teacher.network(pixels)[0].allclose(
        teacher.network(pixels[:1])[0]
    )  # batch statistics
