"""The runner, against programs that are right, wrong and broken."""

import contextlib
import io
import sys
import tempfile
import unittest
from pathlib import Path

from conformance.exchange import exam, failures, wire
from conformance.exchange.__main__ import main
from conformance.exchange.pytorch_program import Session
from conformance.exchange.testee import BrokenError, Testee
from tools.regen_goldens import values
from tools.regen_goldens.schema import CorpusError, Message

_TESTS = {test.name: test for test in exam.tests()}
_FOLD = "freezing/batch_norm/conv/bias=True,rank=1,tracked=True,format=scripted"
_EXITS = ["--", sys.executable, "-c", "raise SystemExit(7)"]


def _run(*arguments: str) -> tuple[int, str]:
    with contextlib.redirect_stdout(io.StringIO()) as printed, contextlib.redirect_stderr(printed):
        return main(arguments), printed.getvalue()


class Marking(unittest.TestCase):
    def test_a_right_program_passes(self) -> None:
        self.assertIsNone(exam.take(_TESTS[_FOLD], Session().respond))

    def test_a_program_that_folds_nothing_fails(self) -> None:
        session = Session()

        def lazy(request: Message) -> Message:
            if request.HasField("freeze"):
                request.freeze.fold = False
            return session.respond(request)

        outcome = exam.take(_TESTS[_FOLD], lazy)
        assert isinstance(outcome, exam.Failure)
        self.assertIn("expected 0 calls of aten.batch_norm, got 1", outcome.message)

    def test_results_and_written_inputs_both_count(self) -> None:
        for part, what in enumerate(["results", "inputs afterwards"]):
            session = Session()

            def spoilt(request: Message, part: int = part, session: Session = session) -> Message:
                response = session.respond(request)
                if request.HasField("call"):
                    results, (given,) = values.restore(response.value)
                    (results, given)[part].add_(1e-3)
                    response.Clear()
                    values.store((results, (given,)), response.value)
                return response

            outcome = exam.take(_TESTS[_FOLD], spoilt)
            assert isinstance(outcome, exam.Failure)
            self.assertIn(what, outcome.message)

    def test_a_program_that_does_nothing_passes_no_test(self) -> None:
        def idle(_request: Message) -> Message:
            response = wire.new("Response")
            response.value.SetInParent()
            return response

        passed = [name for name, test in _TESTS.items() if exam.take(test, idle) is None]
        self.assertEqual(passed, [])


class Processes(unittest.TestCase):
    def test_a_broken_program_is_reported_and_started_again(self) -> None:
        for code, message in [
            ("raise SystemExit(7)", "status 7"),
            ("import os; os.write(1, b'\\1\\0\\0\\0\\xff'); input()", "no Response"),
        ]:
            testee = Testee([sys.executable, "-c", code], timeout=600)
            for _ in range(2):
                with self.assertRaisesRegex(BrokenError, message):
                    testee.ask(wire.new("Request"))

    def test_a_program_that_hangs_is_ended(self) -> None:
        testee = Testee([sys.executable, "-c", "import signal; signal.pause()"], timeout=0.1)
        with self.assertRaisesRegex(BrokenError, "no response"):
            testee.ask(wire.new("Request"))


class Lists(unittest.TestCase):
    def setUp(self) -> None:
        self.path = Path(self.enterContext(tempfile.TemporaryDirectory())) / "failures"

    def test_a_failure_has_to_be_listed_with_a_reason(self) -> None:
        listed = ["--only", _FOLD, "--failures", str(self.path)]
        self.assertEqual(_run("--only", _FOLD, *_EXITS)[0], 1)
        self.assertIn("without a reason", _run(*listed, "--update", *_EXITS)[1])
        self.path.write_text(self.path.read_text().replace('""', '"It exits."'))
        status, printed = _run(*listed, *_EXITS)
        self.assertEqual(status, 0)
        self.assertIn("Score: 0 of 1", printed)

    def test_a_stale_entry_is_a_surprise(self) -> None:
        names = ["passes", "skipped", "elsewhere", "known", "not run"]
        expected = dict.fromkeys([*names, "gone"], failures.Expected("step 1", "why"))
        outcomes = {
            "passes": None,
            "skipped": exam.Skip("no"),
            "elsewhere": exam.Failure("step 2", "wrong"),
            "known": exam.Failure("step 1", "wrong"),
        }
        blamed = [line.partition(":")[0] for line in failures.surprises(expected, outcomes, names)]
        self.assertCountEqual(blamed, ["gone", "passes", "skipped", "elsewhere"])
        mended = failures.updated(expected, outcomes, names)
        self.assertCountEqual(mended, ["elsewhere", "known", "not run"])

    def test_bad_arguments_are_refused(self) -> None:
        self.assertEqual(_run("--only", "freezing/batch", *_EXITS)[0], 2)
        self.assertEqual(_run("--only", _FOLD, "--", str(self.path))[0], 2)
        self.path.write_text('failure { test: ["a", "a"] }')
        with self.assertRaisesRegex(CorpusError, "twice"):
            failures.read(self.path)

    def test_pytorchs_list_names_tests_that_exist(self) -> None:
        expected = failures.read(Path(__file__).with_name("pytorch_failures.textproto"))
        self.assertEqual(list(failures.surprises(expected, {}, _TESTS)), [])
