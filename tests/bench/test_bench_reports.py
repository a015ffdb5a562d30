"""What `troupe bench` prints and saves."""

import os
import pty
import re
import signal
import threading
from contextlib import suppress
from html.parser import HTMLParser

from bencher import bench, finish, refusal, start
from harness import PATIENCE_S

MARKUP = '<script>alert("é")</script><img src=x>&amp;'


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = [], set(), ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes |= {name for name, _ in attributes}

    def handle_data(self, data):
        self.text += data


def test_the_table_has_its_definitions_under_it(mock):
    output, progress = bench(f"--url {mock.url} --input-output-len 16,1")
    assert re.search(r"First token \(TTFT\)( +[\d.]+){5}\n +Rest tokens \(TPOT\)( +-){5}\n", output)
    assert re.search(r"Requests that succeeded +8\n", output)
    definitions = output.rpartition("\n\n")[2]
    assert "(last token - first token) / (tokens - 1)" in definitions
    assert "TTFT <= 2000 ms and TPOT <= 100 ms" in definitions
    assert "  8/8, " in progress
    assert not re.search("[\r\x1b]", progress)


def test_a_terminal_gets_a_bar(mock):
    reader, terminal = pty.openpty()
    process = start(f"--url {mock.url}", stderr=terminal)
    os.close(terminal)
    drawn = b""
    with suppress(OSError):
        while more := os.read(reader, 4096):
            drawn += more
    os.close(reader)
    finish(process)
    assert re.search(rb"\r\[[# ]{20}\] \d/8", drawn)
    assert b"\n" not in drawn


def test_a_servers_text_stays_text(make_mock, tmp_path):
    good, bad = make_mock(model=f"{MARKUP}\x1b[2J"), make_mock()
    bad.reply = lambda _: (500, {"error": {"message": f"{MARKUP}\n\x1b[2J"}})
    file = tmp_path / "report.html"
    output, errors = bench(f"--url {good.url} --url {bad.url} --html {file}", status=1)
    assert f"every request to {bad.url}/v1 failed: HTTP 500" in errors
    assert f"B: 8 requests failed: HTTP 500: {MARKUP}" in output
    assert "\x1b" not in output + errors

    html = file.read_text()
    page = Page(html)
    assert page.text.count(MARKUP) == 2
    assert not {"script", "img", "link"} & set(page.tags)
    assert not {"src", "href"} & page.attributes and "url(" not in html
    assert (page.tags.count("svg"), page.tags.count("polyline")) == (6, 4)
    assert not re.search(r"\b(nan|inf)\b", html)


def test_a_report_that_cannot_be_saved_fails_first(mock, tmp_path):
    assert "cannot write" in refusal(f"--url {mock.url} --html {tmp_path}/none/a.html", 1)
    assert mock.bodies == []


def test_ctrl_c_prints_what_was_measured(mock, tmp_path):
    stuck = threading.Event()

    def reply(body):
        if len(mock.bodies) <= 6:  # Two probes, the warm-up and three more.
            return mock.plain_reply(body)
        stuck.set()
        return mock.silence()

    mock.reply = reply
    process = start(f"--url {mock.url} --html {tmp_path}/a.html")
    assert stuck.wait(PATIENCE_S)
    process.send_signal(signal.SIGINT)
    output, _ = finish(process, status=130)
    assert "Interrupted" in output
    assert re.search(r"succeeded +3\n +Requests that failed +0\n", output)
    assert "Interrupted" in (tmp_path / "a.html").read_text()
