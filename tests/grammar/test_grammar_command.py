"""`troupe grammar check`, as a user runs it."""

import gzip
import json
import subprocess

import pytest
from grammar_tool import BUILD

INTEGERS = {
    "id": "integers",
    "schema": {"type": "integer", "minimum": 10},
    "tests": [{"data": 12, "valid": True}, {"data": 1, "valid": False}, {"data": "a"}],
}
LINE = json.dumps(INTEGERS).encode()


@pytest.fixture
def troupe(small, tmp_path):
    def run(*arguments, model=small.vocabulary, **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
        env = {"HOME": str(tmp_path), "HF_HUB_OFFLINE": "1"}
        command = [BUILD / "troupe", "grammar", "check", model, *arguments]
        return subprocess.run(command, env=env, cwd=tmp_path, timeout=120, **options)

    return run


@pytest.fixture
def check(troupe):
    def run(data, *flags):
        done = troupe("-", *flags, input=data)
        assert done.returncode == 0, done.stderr
        return [json.loads(line) for line in done.stdout.splitlines()]

    return run


def case(schema, *raw_instances):
    tests = ", ".join(f'{{"data": {text}}}' for text in raw_instances)
    return f'{{"schema": {json.dumps(schema)}, "tests": [{tests}]}}\n'.encode()


def one_line_error(done, status=1):
    assert (done.returncode, done.stdout or b"") == (status, b"")
    [line] = done.stderr.decode().splitlines()
    return line


def test_a_line_has_verdicts_and_the_time_of_each_mask(check):
    [result] = check(LINE)
    assert list(result) == ["id", "error", "accepted", "compile_us", "mask_us"]
    assert (result["id"], result["error"]) == ("integers", None)
    assert result["accepted"] == [True, False, False]  # 1 is a prefix of 12, but may not end.
    assert len(result["mask_us"]) == 2 + 2 + 1  # `12` is one token; a refused one is the last.
    assert result["compile_us"] >= result["mask_us"][0] > 0


def test_the_summary_counts_each_outcome_and_the_status_stays_zero(troupe):
    mislabelled = [{"data": 1, "valid": True}, *[{"data": 12, "valid": False}] * 2]
    lines = [INTEGERS, INTEGERS | {"tests": mislabelled}, INTEGERS | {"schema": {"type": "text"}}]
    done = troupe("-", input="\n".join(map(json.dumps, lines)).encode())
    assert done.returncode == 0
    assert json.loads(done.stdout.splitlines()[2])["accepted"] == [False] * 3
    summary = done.stderr.decode()
    assert "1 passed (33.3%), 1 refused, 1 failed" in summary
    assert "1 valid rejected, 2 invalid accepted" in summary
    assert "First masks (2): mean" in summary
    assert "Masks (11): mean" in summary


@pytest.mark.parametrize(
    "raw",
    [
        '{ "b":1,"a" :[ true,null ],"b":2 }',
        r'"\u00e9\/\ud83d\ude00\u000a\u001F"',
        '"<|end|>"',
        "[1.50, 1E2, -0, 1e-7, 1e16]",
    ],
)
def test_an_instance_is_written_as_python_writes_it(check, raw):
    assert check(case({"const": json.loads(raw)}, raw))[0]["accepted"] == [True]


def test_a_long_integer_keeps_its_digits(check):
    [result] = check(case({"multipleOf": 2}, 10**30, 10**30 + 1))
    assert result["accepted"] == [True, False]


def test_an_instance_that_is_no_json_text_is_rejected(check):
    line = case({}, r'"\ud800"', r'{"\udc00": 1}', "NaN", "1e999", '"BAD"', "1")
    assert check(line.replace(b"BAD", b"\xff"))[0]["accepted"] == [False] * 5 + [True]


def test_formats_may_only_annotate(check):
    line = case({"format": "date"}, '"soon"', '"2024-02-29"')
    assert check(line)[0]["accepted"] == [False, True]
    assert check(line, "--formats", "annotate")[0]["accepted"] == [True, True]


def test_flexible_whitespace_allows_the_default_spacing(check):
    line = case({"items": {"type": "object"}}, '[{"a": 1, "b": 2}, {}]', "[1]")
    assert check(line, "--whitespace", "flexible")[0]["accepted"] == [True, False]


@pytest.mark.parametrize(
    "data",
    [
        b"\xef\xbb\xbf" + LINE + b"\r\n\r\n \n" + LINE,
        gzip.compress(LINE + b"\n" + LINE + b"\n"),
        json.dumps([INTEGERS] * 2, indent=2).encode(),
    ],
    ids=["windows", "gzip", "array"],
)
def test_the_forms_of_a_file(troupe, tmp_path, data):
    (tmp_path / "my cases").write_bytes(data)
    results = map(json.loads, troupe("my cases").stdout.splitlines())
    assert [result["accepted"] for result in results] == [[True, False, False]] * 2


@pytest.mark.parametrize("indent", [None, 2])
def test_a_file_may_be_one_plain_schema(check, indent):
    [good] = check(json.dumps({"id": "urn:x:a", "type": "string"}, indent=indent).encode())
    assert (good["error"], good["accepted"]) == (None, [])
    [bad] = check(json.dumps({"type": "text"}, indent=indent).encode())
    assert "type" in bad["error"]


def test_a_mistake_in_a_pretty_file_is_one_error(check):
    [result] = check(b'{\n  "type": "string",\n}\n')
    assert "not valid JSON at byte 23" in result["error"]


def test_an_empty_file_has_no_schemas(check):
    assert check(b"\n") == []


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b'{"id": "x", "schema": {', "not valid JSON"),
        (b'{"id": "x", "tests": []}', '"schema"'),
        (b'{"id": "x", "schema": {}, "tests": 1}', '"tests" must be an array'),
        (b'{"id": "x", "schema": {}, "tests": [1]}', 'tests[0] has no "data"'),
        (b'{"id": "x", "schema": {}, "tests": [{"data": 1, "valid": 1}]}', "true or false"),
        (b'{"id": "x", "schema": {"const": "\\ud800"}}', "not valid JSON"),
        (b'{"id": "x", "schema": ' + b'{"not": ' * 200 + b"{}" + b"}" * 201, "deeper than 128"),
        (b'{"id": "x", "schema": {}, "tests": [{"data": ' + b"[" * 100_000, "deeper than 1000"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_line_has_its_own_error_and_the_run_goes_on(check, line, cause):
    before, bad, after = check(b"\n".join([LINE, line, LINE]))
    assert bad["id"] == "x"
    assert bad["error"].startswith("line 2: ")
    assert cause in bad["error"]
    assert before["accepted"] == after["accepted"] == [True, False, False]


def test_a_line_without_an_id_goes_by_its_number(check):
    assert [result["id"] for result in check(case({}) + b"\n" + case({}))] == [1, 3]


@pytest.mark.parametrize(
    ("data", "cause"),
    [(gzip.compress(LINE)[:-12], "cut short"), (LINE.decode().encode("utf-16"), "UTF-16")],
    ids=["gzip", "utf-16"],
)
def test_an_unreadable_input_fails_the_run(troupe, data, cause):
    assert cause in one_line_error(troupe("-", input=data))


def test_what_is_missing_is_named(troupe, tmp_path):
    assert "cannot read absent.jsonl: No such file" in one_line_error(troupe("absent.jsonl"))
    assert "Is a directory" in one_line_error(troupe("."))
    assert "tokenizer.json" in one_line_error(troupe("-", model=tmp_path, input=LINE))
    assert "no folder './absent'" in one_line_error(troupe("-", model="./absent", input=LINE))
    assert "HF_HUB_OFFLINE" in one_line_error(troupe("-", model="acme/tiny", input=LINE))


def test_a_usage_error_points_to_the_help(troupe):
    assert "see troupe grammar check --help" in one_line_error(troupe(), status=2)
    assert "--formats" in one_line_error(troupe("-", "--formats", "maybe"), status=2)


def test_a_full_disk_fails_the_run(troupe):
    with open("/dev/full", "wb") as full:
        assert "standard output" in one_line_error(troupe("-", input=LINE, stdout=full))
