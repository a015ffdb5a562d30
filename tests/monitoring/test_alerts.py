"""Each alert fires on its own trouble, after its delay, and on nothing else."""

import re

import pytest
from monitoring import ALERTS, RULES, promtool, run_rule_tests

MINUTES = 30
FINISHED = 'troupe:requests_total{outcome="finished"}'
FAILED = 'troupe:requests_total{outcome="failed"}'
REFUSED = 'troupe:requests_total{outcome="refused"}'
ON_TARGET = "troupe:requests_within_target_total"
STEPS = "troupe:step_time_seconds_count"
PREEMPTIONS = "vllm:num_preemptions_total"
RUNNING = "vllm:num_requests_running"
WAITING = "vllm:num_requests_waiting"
KV_USAGE = "vllm:kv_cache_usage_perc"


def steady(value):
    return f"{value}+0x{MINUTES}"


def per_minute(count):
    return f"0+{count}x{MINUTES}"


# Busy, and just inside every threshold.
HEALTHY = {
    "up": steady(1),
    FINISHED: per_minute(900),
    FAILED: per_minute(9),
    REFUSED: per_minute(91),
    ON_TARGET: per_minute(820),
    STEPS: per_minute(1000),
    PREEMPTIONS: per_minute(0.9),
    RUNNING: steady(8),
    WAITING: " ".join(["5 9 7 3 1 0"] * 6),
    KV_USAGE: steady(0.89),
}
QUIET = {
    "healthy": HEALTHY,
    "idle": dict.fromkeys(HEALTHY, steady(0)) | {"up": steady(1)},
    "restarted": HEALTHY
    | {"up": "1+0x9 0 1+0x20", STEPS: "0+1000x9 _ 0+1000x20", RUNNING: "8+0x9 stale 8+0x20"},
    "one burst": HEALTHY
    | {FAILED: "0+0x9 500+0x20", REFUSED: "0+0x9 5000+0x20", PREEMPTIONS: "0+0x9 100+0x20"},
}
TROUBLES = {
    "TroupeDown": ({"up": steady(0)}, "a:8000 does not answer scrapes."),
    "TroupeStalled": ({STEPS: steady(70)}, "a:8000 holds 8 sequences but ends no step."),
    "TroupeRequestsFailing": (
        {FAILED: per_minute(11), REFUSED: per_minute(89)},
        "1.1% of requests fail on a:8000.",
    ),
    "TroupeRequestsRefused": (
        {FAILED: steady(0), REFUSED: per_minute(110)},
        "a:8000 refuses 10.89% of requests.",
    ),
    "TroupeLatencyTargetMissed": (
        {ON_TARGET: per_minute(801)},
        "Only 89% of requests on a:8000 meet the latency targets.",
    ),
    "TroupeQueueBacklog": (
        {WAITING: steady(3)},
        "The queue of a:8000 does not empty: 3 sequences wait.",
    ),
    "TroupeKvCacheFull": ({KV_USAGE: steady(0.91)}, "The KV cache of a:8000 is 91% full."),
    "TroupePreempting": (
        {PREEMPTIONS: per_minute(1.5)},
        "a:8000 preempts 1.5 sequences a minute.",
    ),
}


def target_labels(series, instance, job="troupe"):
    labels = {"job": job, "instance": instance}
    return labels if series == "up" else labels | {"model_name": "m"}


def scraped(server, instance, job="troupe"):
    inputs = []
    for series, values in server.items():
        name, own = re.fullmatch(r"([^{]+){?(.*?)}?", series).groups()
        labels = [f'{key}="{value}"' for key, value in target_labels(name, instance, job).items()]
        inputs.append({"series": f"{name}{{{', '.join([*labels, own])}}}", "values": values})
    return inputs


def never_fires(matchers=""):
    """A check that no such alert fired at any time."""
    alerts = f'ALERTS{{alertstate="firing", {matchers}}}'
    return {"expr": f"max_over_time({alerts}[1h])", "eval_time": f"{MINUTES}m", "exp_samples": []}


def expect(folder, inputs, never, alerts=()):
    test = {"interval": "1m", "input_series": inputs}
    test |= {"promql_expr_test": [never], "alert_rule_test": list(alerts)}
    result = run_rule_tests(folder, [test], [ALERTS])
    assert result.returncode == 0, result.stdout


def test_promtool_accepts_the_rules():
    result = promtool("check", "rules", "--lint-fatal", ALERTS)
    assert result.returncode == 0, result.stdout


@pytest.mark.parametrize("situation", QUIET)
def test_no_alert_fires(tmp_path, situation):
    expect(tmp_path, scraped(QUIET[situation], "a:8000"), never_fires())


@pytest.mark.parametrize("alert", RULES)
def test_an_alert_fires_alone_and_names_the_troubled_instance(tmp_path, alert):
    trouble, summary = TROUBLES[alert]
    inputs = scraped(HEALTHY | trouble, "a:8000") + scraped(HEALTHY, "b:8000")
    inputs += scraped(HEALTHY | trouble, "c:8000", job="vllm")
    rule = RULES[alert]
    firing = {
        "exp_labels": target_labels(next(iter(trouble)), "a:8000") | rule["labels"],
        "exp_annotations": rule["annotations"] | {"summary": summary},
    }
    alerts = [
        {"alertname": alert, "eval_time": "1m", "exp_alerts": []},
        {"alertname": alert, "eval_time": "15m", "exp_alerts": [firing]},
    ]
    expect(tmp_path, inputs, never_fires(f'alertname!="{alert}"'), alerts)
