"""PromQL over the instances and models that the dashboard's variables select."""

SELECTED = 'instance=~"$instance", model_name=~"$model"'
STEP = "$__rate_interval"
WHOLE_RANGE = "$__range"

# All 185 latency buckets would be a pixel each in a heat map. Buckets are cumulative, so any subset
# is a histogram too: this one has 1, 1.5, 2, 3, 5 and 7 in each decade.
HEAT_MAP_EDGES = "|".join(
    [
        "0[.]0*(1|15|2|3|5|7)",
        "(1|1[.]5|15|2|3|5|7)0*([.]0)?",  # Prometheus 3 stores le="1" as le="1.0".
        # Prometheus 2 keeps the spelling of prometheus-cpp, which depends on how that was built.
        "0[.]070+1|[2357]e-04",
        "[+]Inf",
    ]
)


def select(name: str, *matchers: str) -> str:
    return f"{name}{{{', '.join([SELECTED, *matchers])}}}"


def summed(expression: str, by: str = "") -> str:
    return f"sum by ({by}) ({expression})" if by else f"sum({expression})"


def rate(counter: str, *matchers: str, by: str = "", window: str = STEP) -> str:
    return summed(f"rate({select(counter, *matchers)}[{window}])", by)


def quantile(share: float, histogram: str, window: str = STEP) -> str:
    return f"histogram_quantile({share}, {rate(f'{histogram}_bucket', by='le', window=window)})"


def mean(histogram: str) -> str:
    return f"{rate(f'{histogram}_sum')} / {rate(f'{histogram}_count')}"


def coarse_buckets(histogram: str) -> str:
    return rate(f"{histogram}_bucket", f'le=~"{HEAT_MAP_EDGES}"', by="le")
