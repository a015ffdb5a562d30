"""The committed monitoring files, and Prometheus's own programs."""

import json
import re
import shutil
import subprocess
import sys
import urllib.error
import urllib.parse
import urllib.request
from pathlib import Path

import yaml
from harness import PATIENCE_S, ROOT, wait_until

GRAFANA = ROOT / "metrics/grafana"
EXAMPLE = ROOT / "examples/monitoring"
ALERTS = GRAFANA / "alerts.yml"


def read_yaml(path):
    return yaml.safe_load(path.read_text())


DASHBOARD = json.loads((GRAFANA / "dashboards/troupe.json").read_text())
PANELS = [panel for panel in DASHBOARD["panels"] if panel["type"] != "row"]
RULES = {rule["alert"]: rule for group in read_yaml(ALERTS)["groups"] for rule in group["rules"]}


def series_kinds(exposition):
    return dict(re.findall(r"^# TYPE (\S+) (\w+)$", exposition, re.M))


def bucket_labels(exposition, histogram):
    """Each `le` as the server spells it, `+Inf` last."""
    return re.findall(rf'^{histogram}_bucket{{.*le="([^"]+)"', exposition, re.M)


def program(name):
    """./run test unpacks it beside this Python."""
    path = shutil.which(name, path=Path(sys.executable).parent) or shutil.which(name)
    assert path, f"install {name}, or use ./run test"
    return path


def promtool(*arguments, text=None):
    return subprocess.run(
        [program("promtool"), *arguments],
        input=text,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=PATIENCE_S,
    )


def run_rule_tests(folder, tests, rule_files=()):
    path = folder / "tests.yml"
    path.write_text(yaml.safe_dump({"rule_files": list(map(str, rule_files)), "tests": tests}))
    return promtool("test", "rules", path)


class Prometheus:
    """A Prometheus on loopback with the example's configuration, but scraping `targets` often."""

    def __init__(self, folder, targets):
        config = read_yaml(EXAMPLE / "prometheus.yml")
        config["global"] = {"scrape_interval": "250ms", "evaluation_interval": "500ms"}
        config["scrape_configs"][0]["static_configs"] = [{"targets": targets}]
        (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
        shutil.copy(ALERTS, folder)
        self._log = folder / "log"
        command = [
            program("prometheus"),
            f"--config.file={folder / 'prometheus.yml'}",
            f"--storage.tsdb.path={folder / 'data'}",
            "--web.listen-address=127.0.0.1:0",
        ]
        with self._log.open("w") as log:
            self._process = subprocess.Popen(command, stdout=log, stderr=log)
        try:
            self._url = f"http://{wait_until(self._address, 'Prometheus starts')[1]}"
        except BaseException:
            self._process.kill()
            raise

    def _address(self):
        log = self._log.read_text()
        assert self._process.poll() is None, log
        is_ready = "Server is ready" in log
        return is_ready and re.search(r'"Listening on".* address=(127\.0\.0\.1:\d+)', log)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()

    def get(self, path, parameters=()):
        url = f"{self._url}/api/v1/{path}?{urllib.parse.urlencode(parameters)}"
        try:
            with urllib.request.urlopen(url, timeout=PATIENCE_S) as reply:
                answer = json.load(reply)
        except urllib.error.HTTPError as error:
            raise AssertionError(f"{parameters}: {error.read().decode()}") from None
        assert not answer.get("warnings"), answer
        return answer["data"]

    def values(self, expression, time=None):
        """The value of each series at one instant, by default now."""
        answer = self.get("query", {"query": expression} | ({"time": time} if time else {}))
        return [float(series["value"][1]) for series in answer["result"]]
