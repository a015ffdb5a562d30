"""The latency buckets that /metrics shows are fine enough for percentiles and heat maps."""

import bisect
import itertools
import math
import random
import re

import pytest
from monitoring import PANELS, bucket_labels, run_rule_tests, series_kinds

LOWEST_S, HIGHEST_S = 0.0002, 600


@pytest.fixture(scope="module")
def labels(exposition):
    kinds = series_kinds(exposition)
    names = [name for name in kinds if kinds[name] == "histogram" and name.endswith("_seconds")]
    (shared,) = {tuple(bucket_labels(exposition, name)) for name in names}
    return shared


def workloads(labels):
    """Sorted latencies. Interpolation is worst when all lie at one end of a bucket."""
    edges = [float(label) for label in labels]
    constants = [LOWEST_S, HIGHEST_S, *edges, *(math.nextafter(edge, math.inf) for edge in edges)]
    loads = [[value] for value in constants if LOWEST_S <= value <= HIGHEST_S]
    rng = random.Random(1)
    for _ in range(100):
        peaks = [rng.uniform(math.log(LOWEST_S), math.log(HIGHEST_S)) for _ in range(2)]
        spread = rng.choice([0.01, 0.2, 1])
        values = (rng.lognormvariate(rng.choices(peaks, [9, 1])[0], spread) for _ in range(301))
        loads.append(sorted(min(max(value, LOWEST_S), HIGHEST_S) for value in values))
    return loads


def check_quantiles(folder, labels):
    """Workload m is the histogram at minute m, beside its true percentiles."""
    loads = workloads(labels)

    def series(name, values):
        return {"series": name, "values": " ".join(map(repr, values))}

    inputs = [
        series(f'bucket{{le="{le}"}}', (bisect.bisect_right(load, float(le)) for load in loads))
        for le in labels
    ]
    misses = []
    for percent in (50, 99):
        truths = (load[math.ceil(percent / 100 * len(load)) - 1] for load in loads)
        inputs.append(series(f"p{percent}", truths))
        misses.append(f"abs(histogram_quantile({percent / 100}, bucket) / p{percent} - 1)")
    both_close = " and ".join(f"{miss} <= 0.1" for miss in misses)
    expected = {"expr": f"count({both_close})", "exp_samples": [{"labels": "{}", "value": 1}]}
    checks = [expected | {"eval_time": f"{minute}m"} for minute in range(len(loads))]
    test = {"interval": "1m", "input_series": inputs, "promql_expr_test": checks}
    return run_rule_tests(folder, [test])


def test_p50_and_p99_are_within_a_tenth_from_200_microseconds_to_10_minutes(tmp_path, labels):
    result = check_quantiles(tmp_path, labels)
    assert result.returncode == 0, result.stdout


def test_one_bucket_fewer_is_too_few(tmp_path, labels):
    result = check_quantiles(tmp_path, [label for label in labels if float(label) != 1])
    assert result.returncode != 0
    assert "got: nil" in result.stdout


SPELLINGS = {
    "as served": str,
    "Prometheus 3": lambda label: repr(float(label)),
    "16 digits": lambda label: f"{float(label):.16g}",
    "shortest": lambda label: min(f"{float(label):g}", exponent_form(float(label)), key=len),
}


def exponent_form(value):
    return re.sub(r"\.?0*e", "e", f"{value:.5e}")


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_heat_maps_show_a_few_dozen_even_bands_however_le_is_spelled(labels, spelling):
    queries = [panel["targets"][0]["expr"] for panel in PANELS if panel["type"] == "heatmap"]
    (pattern,) = {re.search(r'le=~"([^"]+)"', query)[1] for query in queries}
    assert re.fullmatch(pattern, labels[-1])
    spelled = map(SPELLINGS[spelling], labels[:-1])
    edges = [float(label) for label in spelled if re.fullmatch(pattern, label)]
    assert (edges[0], edges[-1]) == (LOWEST_S, 500)
    assert all(1.3 < upper / lower < 1.7 for lower, upper in itertools.pairwise(edges))
