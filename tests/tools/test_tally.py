"""The last line of `./run test` must count every way of failing."""

import sys

import pytest
from run_tests import run_pytest, run_suite
from tally import Tally


def counts(tally):
    return tally.passed, tally.failed, tally.skipped


@pytest.mark.parametrize(
    ("result", "output", "expected"),
    [
        ("OK", "All tests passed (31 assertions in 12 test cases)", (12, 0, 0)),
        ("OK", "All tests passed (1 assertion in 1 test case)", (1, 0, 0)),
        ("FAIL", "test cases:  9 |  7 passed | 2 failed\nassertions: 40 | 5 failed", (7, 2, 0)),
        ("OK", "test cases: 3 | 2 passed | 1 failed as expected", (3, 0, 0)),
        ("SKIP", "test cases: 1 | 1 failed\nassertions: 77 | 77 failed", (0, 1, 0)),
        ("FAIL", "All tests passed (4 assertions in 2 test cases)\nLeakSanitizer", (2, 1, 0)),
        ("OK", "No tests ran", (0, 1, 0)),
        ("FAIL", "", (0, 1, 0)),
        ("TIMEOUT", "", (0, 1, 0)),
        ("SKIP", "needs the peer", (0, 0, 1)),
        ("OK", "not Catch2", (1, 0, 0)),
    ],
)
def test_an_executable_counts_as_its_cases(result, output, expected, capsys):
    tally = Tally()
    tally.add_executable("name", result, output)
    assert tally.finish() == min(expected[1], 1)
    assert capsys.readouterr().out.endswith("{} passed, {} failed, {} skipped\n".format(*expected))


def test_counts_pytest_outcomes(tmp_path):
    (tmp_path / "test_sample.py").write_text(
        "import pytest\n"
        "def test_passes(): pass\n"
        "def test_fails(): assert False\n"
        "def test_errs(no_such_fixture): pass\n"
        "def test_skips(): pytest.skip()\n"
    )
    tally = Tally()
    run_pytest(tally, tmp_path, str(tmp_path))
    assert counts(tally) == (1, 2, 1)


def test_a_runner_that_dies_is_not_judged_by_an_old_report(tmp_path):
    report = tmp_path / "report.xml"
    report.write_text("<testsuite><testcase/></testsuite>")
    tally = Tally()
    command = [sys.executable, "-c", "raise SystemExit(3)"]
    run_suite(tally, "runner", command, tmp_path, report, tally.add_junit_report)
    assert counts(tally) == (0, 1, 0)
