"""Runs `troupe bench`."""

import json
import os
import shlex
import subprocess

from harness import BUILD, PATIENCE_S


def start(flags, env=None, **options):
    inherited = {name: value for name, value in os.environ.items() if name != "OPENAI_API_KEY"}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    command = [BUILD / "troupe", "bench", *shlex.split(flags)]
    return subprocess.Popen(command, env=inherited | (env or {}), **pipes | options)


def finish(process, status=0):
    """Standard output and standard error."""
    try:
        output, errors = process.communicate(timeout=PATIENCE_S)
    finally:
        process.kill()
    assert process.returncode == status, errors
    return output, errors


def bench(flags, status=0, **options):
    return finish(start(flags, **options), status)


def report(flags, status=0, **options):
    return json.loads(bench(f"{flags} --json", status, **options)[0])


def result(flags, status=0, **options):
    """Of the only case and the only target."""
    (case,) = report(flags, status, **options)["cases"]
    (only,) = case["results"]
    return only


def column(measured, key):
    return [request[key] for request in measured["requests"]]


def refusal(flags, status, **options):
    output, errors = bench(flags, status, **options)
    assert output == ""
    assert errors.startswith("troupe: ") and errors.count("\n") == 1, errors
    return errors
