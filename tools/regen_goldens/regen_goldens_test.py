"""Run with: tools/python -m unittest tools.regen_goldens.regen_goldens_test"""

import copy
import os
import pickle
import unittest
import warnings

import torch
from google.protobuf import text_format

from tools import fixtures
from tools.regen_goldens import forks, goldens, schema, values
from tools.regen_goldens.schema import CaseName, Message
from tools.regen_goldens.trial import RecordingError, Trial

_CASE = CaseName("freezing", "removal", "detach")


def _golden_of(value: object) -> Message:
    golden = schema.new_message("freezing", "Golden")
    values.store(value, golden.recording.add(point="n=1").observation.add(name="x").datum)
    return golden


def _differences(stored: object, fresh: object) -> str:
    return "\n".join(goldens.differences(_golden_of(stored), _golden_of(fresh)))


def _run(steps: str) -> None:
    text = "step { load { model: 'detached' format: 'scripted' } }" + steps
    (variant,) = schema.variants(
        "freezing", text_format.Parse(text, schema.new_message("freezing", "Case"))
    )
    Trial(variant, schema.new_message("freezing", "Recording")).run()


class ForksTest(unittest.TestCase):
    def test_a_fork_that_dies_stops_no_other(self) -> None:
        results = forks.run_each(lambda n: n * 10 if n != 2 else os._exit(1), [1, 2, 3], jobs=2)
        self.assertEqual(dict(results), {1: 10, 2: None, 3: 30})


class DifferencesTest(unittest.TestCase):
    def test_last_bits_do_not_count(self) -> None:
        weights = torch.linspace(-1, 1, 9)
        nearby = weights.nextafter(torch.tensor(2.0))
        self.assertEqual(_differences([weights, 0.1], [nearby, 0.1 + 1e-12]), "")
        archives = [fixtures.write_archive({"w": w.numpy().tobytes()}) for w in (weights, nearby)]
        self.assertEqual(_differences(*archives), "")

    def test_a_float_in_code_or_in_a_pickle_is_compared_as_one(self) -> None:
        for spell in (lambda x: f"quantize(x, {x}, 77)".encode(), lambda x: pickle.dumps([x], 2)):
            self.assertEqual(_differences(spell(0.015318051), spell(0.01531805)), "")
            self.assertIn("0.0154", _differences(spell(0.015318051), spell(0.0154)))

    def test_anything_else_is_named(self) -> None:
        one = torch.ones(2)
        for stored, fresh, expected in [
            ({"a": one}, {"a": one * 1.001}, "n=1 x#1['a']: 2 of 2 values differ"),
            (one, one.double(), "torch.float32[2] against torch.float64[2]"),
            (one, one * torch.nan, "1 against nan"),
            (torch.tensor([10**6]), torch.tensor([10**6 + 1]), "1 of 1 values differ"),
            ([1, 2], [1], "2 elements against 1"),
            (1, True, "1 against True"),
        ]:
            self.assertIn(expected, _differences(stored, fresh))

    def test_archives_are_compared_by_record(self) -> None:
        stored = {"m.json": b'{"op":"add"}', "w": torch.tensor([5, 6]).numpy().tobytes()}
        fresh = {"m.json": b'{"op":"mul"}', "w": torch.tensor([5, 7]).numpy().tobytes()}
        report = _differences(fixtures.write_archive(stored), fixtures.write_archive(fresh))
        self.assertIn('- "op": "add"\n+ "op": "mul"', report)
        self.assertIn("w: the content differs", report)


class RecordingTest(unittest.TestCase):
    def setUp(self) -> None:
        warnings.simplefilter("ignore")
        self.golden = goldens.record(_CASE)

    def test_models_have_no_source_paths(self) -> None:
        recorded = self.golden.SerializeToString()
        self.assertNotIn(str(schema.ROOT).encode(), recorded)
        self.assertNotIn(b"site-packages", recorded)

    def test_a_point_that_is_gone_is_a_difference(self) -> None:
        shorter = copy.deepcopy(self.golden)
        del shorter.recording[-1]
        report = "\n".join(goldens.differences(self.golden, shorter))
        self.assertIn("format=traced outputs#1: no longer recorded", report)

    def test_pytorch_must_fail_exactly_where_a_divergence_says(self) -> None:
        wrong, right = (f"step {{ count {{ op: 'aten.detach' is: {n} }} }}" for n in (0, 1))
        _run(wrong + "divergence { pytorch: '1 calls' }")
        for steps, message in [
            (wrong, "no such divergence"),
            (wrong + "divergence { pytorch: 'another' }", "no such divergence"),
            (right + "divergence {}", "remove its divergence"),
            ("step { call {} error { pytorch: 'oops' } }", "no error with 'oops'"),
        ]:
            with self.assertRaisesRegex(RecordingError, message):
                _run(steps)
