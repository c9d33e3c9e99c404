"""Reduces what PyTorch exports, and has PyTorch run the results. The command is on the PATH."""

import json
import os
import pathlib
import signal
import subprocess
import tempfile
import time
import unittest

import safetensors.torch
import torch
import torchvision
from torch import nn
from torch._higher_order_ops import map as map_over
from torch._higher_order_ops.while_loop import while_loop


def _calls(operator):
    """A test for `--while`: the model calls `operator`."""
    return f'calls() {{ graft inspect --graph "$1" | grep -qF {operator}; }}; calls'


class _Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.fc = nn.Linear(6, 6)
        self.function = function

    def forward(self, x):
        return {"y": self.function(self.fc(x).relu()).tanh(), "x": x + 1}


def _branch(x):
    return torch.cond(x.sum() < 0, lambda t: (t + 1).sin().exp(), lambda t: t.cos(), (x,))


def _loop(x):
    def body(i, t):
        return i + 1, (t * 2).sin().exp()

    return while_loop(lambda i, t: i < 3, body, (torch.tensor(0), x))[1]


def _map(x):
    return map_over(lambda row: (row + 1).sin().exp(), x)


def _autocast(x):
    with torch.autocast("cpu", torch.bfloat16):
        return (x @ x.t()).sin().exp().float()


def _reshape(x):
    return x.reshape(x.shape[0] * 2, 3).sin().reshape(x.shape[0], -1)


class _Scripted(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(3, 8, 3)
        self.norm = nn.BatchNorm2d(8)

    def forward(self, x):
        parts = self.norm(self.conv(x)).contiguous(memory_format=torch.channels_last).chunk(2, 1)
        for _ in range(2):
            parts = [part.to(torch.float64).sin() for part in parts]
        return torch.cat(parts, 1).reshape(x.size(0), -1) if x.dim() == 4 else x


class ReduceTest(unittest.TestCase):
    def setUp(self):
        torch.manual_seed(0)
        os.chdir(self.enterContext(tempfile.TemporaryDirectory()))
        # The candidates' own paths would be a disaster as shell text.
        self.scratch = pathlib.Path("a b'\";$(touch pwned)").absolute()
        self.scratch.mkdir()
        self.environment = os.environ | {"TMPDIR": str(self.scratch)}

    def tearDown(self):
        self.assertFalse(os.path.exists("pwned"))
        self.assertEqual(list(self.scratch.iterdir()), [])

    def export(self, function, **options):
        program = torch.export.export(_Function(function), (torch.randn(4, 6),), **options)
        torch.export.save(program, "model.pt2")

    def graft(self, *arguments):
        command = ["graft", "reduce", *arguments, "-o", "out.pt2", "--json"]
        return subprocess.run(command, env=self.environment, capture_output=True, text=True)

    def reduce(self, *arguments):
        """Returns the report, and the result's operators once PyTorch has run it."""
        done = self.graft(*arguments)
        self.assertEqual(done.returncode, 0, done.stderr)
        return json.loads(done.stdout), self.operators()

    def operators(self):
        program = torch.export.load("out.pt2")
        args, kwargs = program.example_inputs
        program.module()(*args, **kwargs)
        return [str(node.target) for node in program.graph.nodes if node.op == "call_function"]

    def test_resnet50(self):
        model = torchvision.models.resnet50().eval()
        model.layer3[2].bn2 = nn.GroupNorm(32, 256)
        torch.export.save(torch.export.export(model, (torch.randn(1, 3, 64, 64),)), "model.pt2")
        report, operators = self.reduce("model.pt2", "--while", _calls("group_norm"))
        self.assertEqual(operators, ["aten.group_norm.default"])
        self.assertEqual((report["calls_before"], report["calls_after"]), (175, 1))
        self.assertLessEqual(report["runs"], 60)

    def test_enters_subgraphs_and_fixes_sizes(self):
        dynamic = {"dynamic_shapes": [{0: torch.export.Dim("batch")}]}
        for function in _branch, _loop, _map, _autocast, _reshape:
            with self.subTest(function.__name__):
                self.export(function, **(dynamic if function in (_reshape, _branch) else {}))
                _, operators = self.reduce("model.pt2", "--while", _calls("aten.sin"))
                self.assertEqual(operators, ["aten.sin.default"])

    def test_reduces_inside_a_subgraph_that_has_to_stay(self):
        self.export(_loop)
        report, _ = self.reduce("model.pt2", "--while", _calls("while_loop"))
        self.assertLessEqual(report["calls_after"], 3)

    def test_keeps_dynamic_sizes_that_the_fault_needs(self):
        self.export(_reshape, dynamic_shapes=[{0: torch.export.Dim("batch")}])
        report, operators = self.reduce("model.pt2", "--while", _calls("sym_size"))
        self.assertIn("aten.sym_size.int", operators)
        self.assertLessEqual(report["calls_after"], 3)

    def test_traces_torchscript(self):
        torch.jit.script(_Scripted().eval()).save("model.pt")
        safetensors.torch.save_file({"x": torch.randn(2, 3, 8, 8)}, "x.safetensors")
        given = ["model.pt", "--inputs", "x.safetensors", "--while"]
        for operator in "aten.contiguous", "aten.chunk", "aten.to":
            with self.subTest(operator):
                report, operators = self.reduce(*given, _calls(operator), "--randomize")
                self.assertIn(operator, operators[0])
                self.assertEqual(report["calls_after"], 1)

    def test_a_command_may_remove_its_file(self):
        self.export(torch.sin)
        _, operators = self.reduce("model.pt2", "--while", "rm\n")
        self.assertEqual(len(operators), 1)

    def test_an_interruption_leaves_the_best_so_far_and_no_process(self):
        self.export(torch.sin)
        test = "echo $$ >>runs; [ $(wc -l <runs) -lt 3 ] || exec sleep 600; true"
        with subprocess.Popen(
            ["graft", "reduce", "model.pt2", "-o", "out.pt2", "--while", test],
            env=self.environment,
            stderr=subprocess.PIPE,
            text=True,
        ) as graft:
            runs = pathlib.Path("runs")
            while graft.poll() is None and not (
                runs.exists() and runs.read_text().count("\n") == 3
            ):
                time.sleep(0.05)
            graft.send_signal(signal.SIGINT)
            self.assertIn("holds the best so far, with 3 of 5 calls", graft.communicate()[1])
        self.assertEqual(graft.returncode, 1)
        self.assertEqual(len(self.operators()), 3)
        self.assertRaises(ProcessLookupError, os.kill, int(runs.read_text().split()[-1]), 0)

    def test_refusals(self):
        self.export(torch.sin)
        for status, message, arguments in [
            (1, "not found", ["--while", "no_such_test"]),
            (1, "limit of 2 seconds", ["--while", "sleep 600; true", "--timeout", "2"]),
            (1, "nothing to reduce", ["--while-engine-differs"]),
            (1, "nothing to reduce", ["--while-optimize-differs"]),
            (2, "give one of", []),
            (2, "give one of", ["--while", "true", "--while-engine-differs"]),
            (2, "are for --while-engine-differs", ["--while", "true", "--no-winograd"]),
            (2, "above 0", ["--while", "true", "--timeout", "0"]),
        ]:
            with self.subTest(arguments):
                done = self.graft("model.pt2", *arguments)
                self.assertEqual(done.returncode, status)
                self.assertIn(message, done.stderr)
                self.assertFalse(os.path.exists("out.pt2"))


if __name__ == "__main__":
    unittest.main()
