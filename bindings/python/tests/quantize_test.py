import html
import itertools
import re
import signal

import pytest
import safetensors.torch
import torch
from torch import nn
from torch.testing import assert_close
from torch.utils.data import DataLoader, TensorDataset

import graft


def sqnr(expected, actual):
    return float(20 * torch.log10(expected.norm() / (expected - actual).norm()))


@pytest.fixture(scope="module")
def held_out(root):
    (images,) = safetensors.torch.load_file(root / "examples/digits/test.safetensors").values()
    (labels,) = safetensors.torch.load_file(root / "examples/digits/labels.safetensors").values()
    return images, labels


@pytest.fixture(scope="module")
def loader(held_out):
    return DataLoader(TensorDataset(*held_out), batch_size=64)


@pytest.fixture(scope="module")
def int8(digits, loader):
    return graft.quantize(digits, calibration=loader)


def test_quantizes_from_a_data_loader(digits, int8, held_out):
    images, _ = held_out
    assert "conv1" in int8.report.quantized and int8.report.calibration_calls == 8
    assert all(step.int8 for step in graft.Engine(int8).describe(images).steps[1:4])
    in_pytorch = int8.to_torch().module()(images)
    measured = sqnr(digits(images), in_pytorch.detach())
    assert measured > 35
    assert int8.report.output_sqnr_db == pytest.approx(measured, abs=0.5)


def test_each_form_of_data_gives_the_same_model(program, tmp_path, monkeypatch):
    batches = [torch.randn(4, 3, 8, 8) * scale for scale in (1, 3, 2)]
    labels = torch.arange(4)
    for index, batch in enumerate(batches):
        torch.save(batch.clone(), tmp_path / f"{index}.pt")

    def refilled():
        buffer = torch.empty(4, 3, 8, 8)
        for batch in batches:
            yield buffer.copy_(batch)

    model = graft.Model(program)
    expected = graft.quantize(model, tmp_path).graph
    for data in [
        batches,
        tuple(batches),
        refilled(),
        [(x,) for x in batches],
        [[x, labels] for x in batches],
        [{"x": x} for x in batches],
        [{"x": x, "labels": labels} for x in batches],
        [({"x": x}, labels) for x in batches],
        [x.numpy() for x in batches],
    ]:
        assert graft.quantize(model, data).graph == expected
    monkeypatch.setattr(graft._data, "MEMORY_BYTES", 4000)
    assert graft.quantize(model, refilled()).graph == expected
    alone = graft.quantize(model, batches[:1]).graph
    assert alone != expected
    for data in [batches[0], (batches[0], labels), {"x": batches[0]}]:
        assert graft.quantize(model, data).graph == alone


def test_bad_data_and_settings(program, images):
    for settings, words in [
        ({}, "calibration="),
        ({"calibration": iter([])}, "no batches"),
        ({"calibration": [images, images.double()]}, "batch 2.*float32"),
        ({"calibration": [(images[0], 3)]}, r"batch 1.*x\[None\]"),
        ({"calibration": [{"x": images, "mask": images}]}, "'mask'"),
        ({"calibration": ["a.png"]}, "batch 1"),
        ({"calibration": [images], "weights": "int3"}, "int3"),
        ({"calibration": [images], "metric": "top1"}, "go together"),
        ({"calibration": [images], "metric": "top5", "budget": 1}, "'top1'"),
        ({"calibration": [images], "metric": "top1", "budget": 99}, "budget"),
        ({"calibration": [images], "min_sqnr": float("nan")}, "finite"),
        ({"calibration": [images] * 4, "metric": "accuracy", "budget": 0.1}, "labels"),
        ({"weights": "int4", "effort": "best"}, "calibration="),
        ({"weights": "int8", "metric": "sqnr", "budget": 30}, "calibration"),
        ({"weights": "int8", "float16": True}, "float16"),
    ]:
        with pytest.raises(graft.InvalidArgumentError, match=words):
            graft.quantize(program, **settings)
    with pytest.raises(graft.NotFoundError, match="nowhere"):
        graft.quantize(program, [images], keep_float="nowhere")


def test_settings_and_recipes(digits, loader):
    mixed = graft.quantize(digits, loader, keep_float="conv1", observer="min-max")
    assert mixed.report.kept_float == ["conv1"]
    assert graft.quantize(digits, loader, recipe=mixed.report.recipe).graph == mixed.graph


def test_int4_needs_no_data():
    module, x = nn.Linear(128, 64), torch.randn(4, 128)
    int4 = graft.quantize(torch.export.export(module, (x,)), weights="int4", group_size=64)
    assert [layer.precision for layer in int4.report.layers] == ["grouped int4"]
    assert 15 < sqnr(module(x).detach(), int4(x)) < 30


def test_a_named_budget_reads_the_labels(digits, loader):
    report = graft.quantize(digits, loader, metric="accuracy", budget=0.02).report
    assert report.metric == "accuracy" and report.reached <= 0.02 and report.float_score > 0.95


def test_a_function_as_the_metric(digits, loader, held_out):
    images, _ = held_out
    expected = digits(images)

    def score(model):
        return -(model(images) - expected).square().mean().sqrt()

    plain = -score(graft.quantize(digits, loader))
    result = graft.quantize(digits, loader, metric=score, budget=float(plain) * 0.6)
    assert result.report.kept_float and result.report.quantized
    assert -score(result) <= plain * 0.6


def test_a_metric_gets_batches_as_they_came(digits, int8, held_out):
    images, labels = held_out
    name = next(iter(digits.inputs))

    def accuracy(model, batches):
        right = [model(batch[name]).argmax(1) == batch["labels"] for batch in batches]
        return torch.cat(right).float().mean()

    wrong = labels.clone()
    wrong[250:] += 1
    data = [
        {name: x, "labels": y} for x, y in zip(images.split(100), wrong.split(100), strict=True)
    ]
    report = graft.compare(digits, int8, data, metric=accuracy)
    assert report.float_score == pytest.approx(float(accuracy(digits, data)))
    assert 0.45 < report.other_score < 0.55


def test_a_metrics_exception_comes_through(digits, loader):
    with pytest.raises(ZeroDivisionError):
        graft.quantize(digits, loader, metric=lambda model: 1 / 0, budget=0.1)


def test_a_missed_check_has_the_model(digits, loader, held_out):
    far = [held_out[0][:8] * 1000]
    with pytest.raises(graft.CheckError, match="ruins the model.*verify=False") as missed:
        graft.quantize(digits, far, validation=loader)
    assert missed.value.report.output_sqnr_db < 14
    assert graft.quantize(digits, far, validation=loader, verify=False).graph == (
        missed.value.model.graph
    )


def test_compare(digits, int8, loader, tmp_path):
    report = graft.compare(digits, int8, loader)
    assert report.output_sqnr_db == pytest.approx(int8.report.output_sqnr_db)
    local = [layer.local_sqnr_db for layer in report.layers if layer.local_sqnr_db is not None]
    assert local == sorted(local) and len(local) > 5
    assert "block1.conv2" in repr(report) and report.to_dict()["calls"] == 8
    report.save_html(tmp_path / "report.html")
    framed = re.fullmatch(r'<iframe [^<>]*srcdoc="([^"]*)"[^<>]*></iframe>', report._repr_html_())
    assert html.unescape(framed[1]) == (tmp_path / "report.html").read_text()
    with pytest.raises(ValueError, match="another model"):
        graft.compare(digits)


def test_names_stay_text_in_a_notebook():
    module = nn.Sequential()
    module.add_module("<b>", nn.Linear(8, 8))
    module.add_module("last", nn.Linear(8, 8))
    x = torch.randn(4, 8)
    report = graft.quantize(torch.export.export(module, (x,)), [x], keep_float="<b>").report
    assert report.kept_float == ["<b>"]
    assert "&lt;b&gt;" in report._repr_html_() and "<b>" not in report._repr_html_()


def test_tensors_side_by_side(module, program, images):
    int8 = graft.quantize(program, [images])
    reference, other = graft.numeric_suite.compare_weights(program, int8)["fc.weight"]
    assert_close(reference, module.fc.weight)
    assert 25 < sqnr(reference, other) < 60
    outputs = graft.numeric_suite.shadow_outputs(program, int8, images, types="torch.nn.Linear")
    assert list(outputs) == ["fc"]
    assert sqnr(outputs["fc"][0].other, int8(images)) > 60
    assert 20 < sqnr(*outputs["fc"][0]) < 60


def test_training(program, images):
    prepared = graft.qat.prepare(program, keep_float="fc")
    assert (prepared.report.quantized, prepared.report.kept_float) == (["conv"], ["fc"])
    assert "fake_quant" in prepared.graph
    module = prepared.to_torch().module()
    optimizer = torch.optim.SGD(module.parameters(), 0.1)
    for _ in range(3):
        optimizer.zero_grad()
        nn.functional.cross_entropy(module(images), torch.arange(4)).backward()
        optimizer.step()
    int8 = graft.qat.convert(torch.export.export(module, (images,)), [images])
    assert int8.report.quantized == ["conv"] and int8.report.output_sqnr_db > 40
    assert graft.Engine(int8).describe(images).steps[1].int8


def test_progress(digits, loader, capsys, monkeypatch):
    told = []
    graft.quantize(digits, loader, progress=lambda *step: told.append(step))
    assert ("reading", 8, 8) in told and ("calibrating", 8, 8) in told
    monkeypatch.setattr(graft._progress, "_DELAY_SECONDS", 0)
    graft.quantize(digits, loader, progress=False)
    assert capsys.readouterr().err == ""
    graft.quantize(digits, loader)
    assert re.search(r"calibrating: +0%\|", capsys.readouterr().err)


def test_ctrl_c_stops_a_job(digits, loader):
    turns = itertools.count()

    def interrupt(*_):
        raise KeyboardInterrupt

    def progress(stage, done, total):
        if stage == "learning" and next(turns) == 0:
            signal.setitimer(signal.ITIMER_REAL, 0.01)
        assert stage != "learning" or done < total

    previous = signal.signal(signal.SIGALRM, interrupt)
    try:
        with pytest.raises(KeyboardInterrupt):
            graft.quantize(digits, loader, effort="best", progress=progress)
    finally:
        signal.signal(signal.SIGALRM, previous)
    assert torch.is_grad_enabled()
    assert graft.quantize(digits, loader).report.quantized
