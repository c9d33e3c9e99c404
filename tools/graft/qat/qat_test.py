"""Takes models through `graft qat`, with stock PyTorch in between. The command is on the PATH."""

import json
import os
import pathlib
import subprocess
import unittest
from typing import Any

import safetensors.torch
import torch
import torch.ao.quantization.fx._decomposed  # Registers the operators.
from torch import Tensor, nn

from examples.digits import train, train_quantized
from tools.benchmarks import qat_digits
from tools.fixtures import randomize_batch_norms

_DIGITS = pathlib.Path("examples/digits").absolute()
_TORCHAO = pathlib.Path("tools/graft/qat/testdata").absolute()


def _sqnr(expected: Tensor, actual: Tensor) -> float:
    return float(20 * (expected.norm() / (expected - actual).norm()).log10().detach())


def _calls(program: torch.export.ExportedProgram, operator: str) -> list[torch.fx.Node]:
    return [node for node in program.graph.nodes if operator in str(node.target)]


class _Awkward(nn.Module):
    """Unusual BatchNorms, writes in place, a max pooling and a layer that runs twice."""

    def __init__(self) -> None:
        super().__init__()
        self.conv = nn.Conv2d(3, 8, 3, padding=1)
        self.norm = nn.BatchNorm2d(8, eps=0.05, momentum=0.3)
        self.depthwise = nn.Conv2d(8, 8, 3, padding=1, groups=8, bias=False)
        self.up = nn.ConvTranspose2d(8, 8, 2, stride=2)
        self.up_norm = nn.BatchNorm2d(8)
        self.hidden = nn.Linear(128, 16)
        self.hidden_norm = nn.BatchNorm1d(16, affine=False)
        self.twice = nn.Linear(16, 16)
        randomize_batch_norms(self)
        nn.init.zeros_(self.norm.weight[:1])

    def forward(self, x: Tensor) -> Tensor:
        x = nn.functional.max_pool2d(self.norm(self.conv(x)).relu_(), 2)
        x = self.depthwise(x).add_(x)
        x = self.hidden_norm(self.hidden(self.up_norm(self.up(x)).flatten(1)))
        return self.twice(self.twice(x).relu())


class QatTest(unittest.TestCase):
    def setUp(self) -> None:
        torch.manual_seed(0)
        torch.set_num_threads(1)
        os.chdir(os.environ["TEST_TMPDIR"])

    def graft(self, line: str) -> Any:
        done = subprocess.run(["graft", *line.split(), "--json"], capture_output=True, check=False)
        self.assertEqual(done.returncode, 0, done.stderr)
        return json.loads(done.stdout)

    def assert_fails(self, line: str, status: int, message: str) -> None:
        done = subprocess.run(["graft", *line.split()], capture_output=True, check=False)
        self.assertEqual(done.returncode, status, done.stderr)
        self.assertIn(message, done.stderr.decode())
        self.assertFalse(os.path.exists("none.pt2"))

    def outputs(self, arguments: str) -> Tensor:
        self.graft(f"run {arguments} --output y.safetensors")
        return safetensors.torch.load(pathlib.Path("y.safetensors").read_bytes())["0"]

    def int8_steps(self, model: str) -> int:
        steps = self.graft(f"inspect {model} --plan")["plan"]["steps"]
        return sum(step["int8"] and step["kernel"] in ("convolution", "matmul") for step in steps)

    def test_digits_keep_their_accuracy(self) -> None:
        training, (_, labels) = train.split_digits()
        self.graft(f"qat prepare {_DIGITS}/model.pt2 --keep-float fc -o prepared.pt2")
        torch.export.save(train_quantized.fine_tune("prepared.pt2", *training, 3), "trained.pt2")
        report = self.graft("qat convert trained.pt2 -o int8.pt2")
        self.assertEqual(report["kept_float"], ["fc"])
        self.assertEqual(len(report["quantized"]), 6)
        self.assertEqual(self.int8_steps("int8.pt2"), 6)
        logits = self.outputs(f"int8.pt2 --inputs {_DIGITS}/test.safetensors")
        self.assertLessEqual((logits.argmax(1) != labels).sum(), 2)  # The float model makes 1.

    def test_training_beats_rounding_at_four_bits(self) -> None:
        figures = qat_digits.measure("graft", pathlib.Path.cwd(), seed=0, width=2, all_bits=[4])
        self.assertLess(figures["int4_trained"][0], figures["int4_nearest"][0])
        self.assertLess(figures["int4_trained"][1], figures["int4_nearest"][1])
        weights = torch.export.load("int4_trained.pt2").constants.values()
        self.assertEqual({int(w.abs().max()) for w in weights if w.dtype == torch.int8}, {7})

    def test_converts_to_what_training_simulated(self) -> None:
        x = torch.randn(32, 3, 4, 4)
        for training, decomposed in ((False, False), (True, False), (False, True), (True, True)):
            with self.subTest(training=training, decomposed=decomposed):
                program = torch.export.export(_Awkward().train(training), (x,))
                torch.export.save(program.run_decompositions() if decomposed else program, "m.pt2")
                self.assertEqual(self.graft("qat prepare m.pt2 -o p.pt2")["kept_float"], [])
                model = torch.export.load("p.pt2").module()
                model(x).square().mean().backward()
                for name, parameter in model.named_parameters():
                    self.assertTrue(parameter.grad is not None, name)
                    self.assertTrue(parameter.grad.isfinite().all(), name)
                torch.export.save(torch.export.export(model, (x,)), "t.pt2")

                report = self.graft("qat convert t.pt2 -o q.pt2")
                self.assertEqual(len(report["quantized"]), 6)
                self.assertGreater(report["output_sqnr_db"], 60)
                int8 = torch.export.load("q.pt2")
                self.assertEqual(_calls(int8, "batch_norm") + _calls(int8, "fake_quant"), [])
                self.assertGreater(_sqnr(int8.module()(x), self.outputs("q.pt2")), 50)

    def test_simulates_the_folded_layer_with_its_eps_and_momentum(self) -> None:
        x = torch.randn(8, 3, 4, 4)
        conv, norm = nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8, eps=0.05, momentum=0.3)
        randomize_batch_norms(norm)
        torch.export.save(torch.export.export(nn.Sequential(conv, norm).eval(), (x,)), "m.pt2")
        self.graft("qat prepare m.pt2 --weights int4 -o p.pt2")
        prepared = torch.export.load("p.pt2")
        self.assertEqual(_calls(prepared, "batch_norm")[0].args[5:8], (True, 0.3, 0.05))

        self.graft("mode eval p.pt2 -o e.pt2")
        model = torch.export.load("e.pt2").module()
        model.get_buffer("fake_quant.fake_quant_enabled").zero_()
        folded = torch.nn.utils.fuse_conv_bn_eval(conv, norm)
        steps = folded.weight.abs().amax((1, 2, 3), keepdim=True) / 7
        expected = nn.functional.conv2d(x, (folded.weight / steps).round() * steps, folded.bias)
        torch.testing.assert_close(model(x), expected)

    def test_converts_what_torchao_prepared(self) -> None:
        report = self.graft(f"qat convert {_TORCHAO}/trained.pt2 -o q.pt2")
        self.assertEqual((len(report["quantized"]), report["kept_float"]), (3, []))
        self.assertGreater(report["output_sqnr_db"], 50)
        self.assertEqual(self.int8_steps("q.pt2"), 3)
        # torchao's own conversion takes slightly other scales from the same ranges.
        theirs = safetensors.torch.load_file(_TORCHAO / "trained.safetensors")["0"]
        self.assertGreater(_sqnr(theirs, self.outputs("q.pt2")), 30)

    def test_tunes_what_torchao_quantized(self) -> None:
        for name, int8_steps in (("weight_only", 0), ("dynamic", 2)):
            with self.subTest(name):
                report = self.graft(f"optimize {_TORCHAO}/{name}.pt2 -o o.pt2")
                self.assertEqual(report["rules"]["raise_int8_products"], 2)
                self.assertEqual(self.int8_steps("o.pt2"), int8_steps)
                theirs = safetensors.torch.load_file(_TORCHAO / f"{name}.safetensors")["0"]
                torch.testing.assert_close(self.outputs("o.pt2"), theirs)
                layers = self.graft(f"compare {_TORCHAO}/float.pt2 {_TORCHAO}/{name}.pt2")["layers"]
                self.assertEqual({layer["name"] for layer in layers[:2]}, {"0", "2"})
                self.assertGreater(layers[0]["local_sqnr_db"], 38)

    def test_explains_what_it_refuses(self) -> None:
        model = _DIGITS / "model.pt2"
        self.graft(f"qat prepare {model} -o p.pt2")
        self.assert_fails(
            "qat convert p.pt2 -o none.pt2", 1, "before conv1: it has observed nothing"
        )
        self.assert_fails("qat prepare p.pt2 -o none.pt2", 1, "prepared already")
        self.assert_fails(f"qat convert {model} -o none.pt2", 1, "no fake quantization")
        self.assert_fails(f"qat prepare {model} --keep-float fx -o none.pt2", 1, 'is "fc"')
        self.assert_fails("qat -o none.pt2", 2, "graft qat --help")
        self.assert_fails("qat prepare -o none.pt2", 2, "graft qat prepare --help")
        torch.jit.save(torch.jit.trace(nn.Linear(2, 2), torch.ones(2)), "script.pt")
        self.assert_fails("qat prepare script.pt -o none.pt2", 1, "torch.export")

        x = torch.rand(4, 1, 8, 8)
        trained = torch.export.load("p.pt2").module()
        trained(x)
        torch.export.save(torch.export.export(trained, (x,)).run_decompositions(), "t.pt2")
        self.assert_fails("qat convert t.pt2 -o none.pt2", 1, "without run_decompositions()")
        nn.init.constant_(trained.get_parameter("fc.weight"), float("nan"))
        torch.export.save(torch.export.export(trained, (x,)), "t.pt2")
        self.assert_fails("qat convert t.pt2 -o none.pt2", 1, "diverged")


if __name__ == "__main__":
    unittest.main()
