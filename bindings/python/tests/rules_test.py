"""The jobs that edit or search a graph."""

import pytest
import torch
from torch import nn
from torch.testing import assert_close

import graft

RULES = """graft rules 2
rule relu_as_clamp {
  match (%x) { %y = aten.relu(%x) return %y }
  replace (%x) { %y = aten.clamp_min(%x, 0) return %y }
}"""


def test_optimize(module, program, images):
    model = graft.Model(program)
    optimized = graft.optimize(model)
    assert optimized.report.rules["fold_conv_batch_norm"] == 1
    assert optimized.report.max_abs_error < 1e-5
    assert "batch_norm" in model.graph and "batch_norm" not in optimized.graph
    assert_close(optimized.to_torch().module()(images), module(images))
    for settings in [{"exact": True}, {"skip": "fold_conv_batch_norm"}]:
        assert "batch_norm" in graft.optimize(model, **settings).graph
    assert "batch_norm" in graft.freeze(model, fold=False).graph
    assert graft.optimize(model, verify=False).report.max_abs_error is None
    with pytest.raises(ValueError, match="fold_conv_batch_norm"):
        graft.optimize(model, skip=["fold_everything"])


def test_optimize_torchscript(jit, module, images):
    script = jit.script(module)
    with pytest.warns(graft.GraftWarning, match="unchecked; pass inputs=") as warned:
        graft.optimize(script)
    assert warned[0].filename == __file__
    optimized = graft.optimize(script, images)
    assert optimized.format == "torchscript" and optimized.report.max_abs_error < 1e-5
    assert_close(optimized.to_torch()(images), module(images))


def test_mode(module, images):
    expected = module(images)
    training = torch.export.export(module.train(), (images,))
    evaluating = graft.set_mode(training, "eval")
    assert_close(evaluating(images), expected)
    again = graft.set_mode(evaluating, "train")
    assert not torch.equal(again(images), again(images))
    with pytest.warns(graft.GraftWarning, match="eval mode"):
        assert_close(graft.optimize(training)(images), expected)


class Gated(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc = nn.Linear(5, 5)

    def forward(self, a, b):
        return torch.relu(self.fc(a) - b), torch.relu(a - 2 * b)


@pytest.fixture
def gated():
    module, inputs = Gated(), (torch.randn(3, 5), torch.randn(3, 5))
    return module, inputs, graft.Model(torch.export.export(module, inputs))


def excess(x, y):
    return torch.relu(x - y)


def test_match(gated):
    *_, model = gated

    def named(x, weight, bias):
        y = nn.functional.linear(x, weight, bias)
        return y, {"layer": y}

    assert [found.layers for found in graft.match(model, excess)] == [
        ["sub", "relu"],
        ["sub@1", "relu@1"],
    ]
    (found,) = graft.match(model, named, (torch.ones(1, 2), torch.ones(2, 2), torch.ones(2)))
    assert (found.named, found.inputs["weight"]) == ({"layer": "fc"}, "fc.weight")
    for pattern in [torch.relu, nn.ReLU(), "graph(%x) { %y = aten.relu(%x) return %y }"]:
        assert len(graft.match(model, pattern)) == 2
    assert len(graft.match(model, rules=RULES)) == 2
    none = graft.match(model, lambda x: x * 3)
    assert not none and "3" in none.misses[0].reason and "<iframe" in none._repr_html_()
    assert len(graft.match(model, lambda x: x * 3, ignore_literals=True)) == 1


def test_rewrite(gated):
    module, inputs, model = gated
    x = torch.randn(2)
    edited = graft.rewrite(
        model,
        pattern=excess,
        replacement=lambda x, y: torch.maximum(x, y) - y,
        example_inputs=(x, x),
    )
    assert edited.report.rules == {"excess": 2} and "aten.relu" not in edited.graph
    assert_close(edited.to_torch().module()(*inputs), module(*inputs))
    assert graft.rewrite(model, rules=RULES.replace("\n", "\r\n")).report.replaced == 2


def test_a_wrong_rewrite_is_refused(gated):
    module, (a, b), model = gated
    with pytest.raises(graft.CheckError, match="differs.*rule relu at.*verify=False") as missed:
        graft.rewrite(model, torch.relu, torch.sigmoid)
    assert missed.value.model is None and missed.value.report.culprit.layer == "relu"
    edited = graft.rewrite(model, torch.relu, torch.sigmoid, verify=False)
    assert_close(edited(a, b)[1], torch.sigmoid(a - 2 * b))


def test_bad_rules(gated):
    *_, model = gated
    for call, error, words in [
        (lambda: graft.rewrite(model, excess), ValueError, "a pattern and a replacement"),
        (lambda: graft.rewrite(model, rules=RULES, commutative=True), ValueError, "each rule"),
        (lambda: graft.rewrite(model, rules=RULES, assume="magic"), ValueError, "'finite'"),
        (lambda: graft.rewrite(model, rules=RULES, example_inputs=()), ValueError, "inputs="),
        (lambda: graft.rewrite(model, excess, torch.relu), ValueError, "replacement cannot be"),
        (lambda: graft.match(model, excess, comutative=True), TypeError, "comutative"),
        (lambda: graft.match(model, 3), TypeError, "not a int"),
        (lambda: graft.match(model, lambda x: x), ValueError, "^pattern/pattern.pt2"),
        (lambda: graft.match(model, "graph(%x) { return %y }"), ValueError, "line 1"),
    ]:
        with pytest.raises(error, match=words):
            call()


def test_check():
    assert graft.check(lambda x: x.abs().abs(), lambda x: x.abs(), trials=100).holds
    report = graft.check(lambda x: x.square().sqrt(), lambda x: x.clone(), trials=100)
    assert not report and "refuted" in repr(report)
    assert "import torch" in report.rules[0].counterexample
    with pytest.raises(graft.NotFoundError, match="other"):
        graft.check(rules=RULES, rule="other")


def test_partition(module, program, images, tmp_path):
    with pytest.warns(graft.GraftWarning, match="does not call aten.tanh"):
        parts = graft.partition(program, [torch.ops.aten.conv2d, "aten.batch_norm", "tanh"])
    (region,) = parts.regions
    assert region.nodes == ["conv", "norm"] and "fc" in [call.node for call in parts.left_out]
    expected = module.norm(module.conv(images))
    assert_close(region.model(images), expected)
    (path,) = parts.save(tmp_path)
    assert_close(torch.export.load(path).module()(images), expected)


def test_fusion_tables(program):
    patterns = graft.quant_patterns
    assert patterns.fused_groups(program)[0] == (["conv", "norm", "relu"], "conv")
    assert (["torch.nn.ReLU()", "torch.nn.Conv2d()"], 0) in patterns.reversed_fusions("native")
    assert patterns.are_related("torch.nn.Conv2d()", "torch.ao.nn.quantized.Conv2d()")
    assert not patterns.are_related(torch.ops.aten.conv2d.default, "aten.linear")


def test_diff(program):
    report = graft.diff(program, graft.optimize(program))
    assert ("folded", ["norm"]) in [(change.kind, change.layers) for change in report.changes]
    assert "<iframe" in report._repr_html_()


def test_reduce(program, tmp_path):
    def has_fault(model):
        model(*model.sample_inputs)
        return "aten.mean" in model.graph

    small = graft.reduce(program, has_fault, save_to=tmp_path / "small.pt2")
    assert (small.report.calls_before, small.report.calls_after) == (6, 1)
    assert "aten.mean" in graft.load(tmp_path / "small.pt2").graph
    assert "relu" in graft.reduce(program, ["grep", "-q", "aten.relu"]).graph
    with pytest.raises(graft.Error, match="does not hold"):
        graft.reduce(program, "engine differs", timeout=60)
    with pytest.raises(ZeroDivisionError):
        graft.reduce(program, lambda model: 1 / 0)
