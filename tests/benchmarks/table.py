"""The rows of compare.py's table, and their saved results."""

import json
from collections.abc import Callable
from dataclasses import asdict, astuple, dataclass, field
from pathlib import Path
from statistics import median

import loads
from limits import Limit, Rates, Shape

ENOUGH_OF_LIMIT = 0.85
BUSY_CORES = 0.1  # llama.cpp's threads wait for each other, so a busy machine flatters Troupe.


@dataclass(frozen=True)
class Setup:
    """Rows with equal setups share their two servers."""

    model: str
    file_type: str
    peer_flags: str | None  # Without them, the other server is Troupe with speculation off.
    speculates: bool


@dataclass(frozen=True)
class Workload:
    title: str
    model: str
    load: loads.Load
    target: float
    limit: Callable[[Limit], float] | None = None
    peer_flags: str | None = "-np 1 -c 8192"
    speculates: bool = False
    is_time: bool = False  # Less is better.


WORKLOADS = {
    "prompt": Workload(
        "**Prompt:** 1,024 tokens; tokens/s",
        "360M",
        loads.prompt_then_schema,
        target=2,
        limit=lambda limit: limit.prompt_rate(1024),
    ),
    "one-stream": Workload(
        "**One stream:** 32 in, 128 out; 1/TPOT",
        "360M",
        loads.one_stream,
        target=1.4,
        limit=lambda limit: limit.decode_rate(32, 128),
    ),
    "16-streams": Workload(
        "**16 streams:** each 32 in, 96 out; output tokens/s",
        "135M",
        loads.sixteen_streams,
        target=2,
        limit=lambda limit: limit.output_rate(16, 32, 96),
        peer_flags="-np 16 -c 8192",
    ),
    "long-prompt": Workload(
        "**Long prompt:** 4,096 tokens; tokens/s",
        "135M",
        loads.long_prompt,
        target=2,
        limit=lambda limit: limit.prompt_rate(4096),
    ),
    "deep-decode": Workload(
        "**Deep decode:** the 64 tokens after it; 1/TPOT",
        "135M",
        loads.long_prompt,
        target=3,
        peer_flags="-np 1 -c 8192 -fa off",
        limit=lambda limit: limit.decode_rate(4096, 64),
    ),
    "pause": Workload(
        "**Worst pause** of four streams when 2,048 tokens arrive; ms",
        "135M",
        loads.interruption,
        target=30,
        peer_flags="-np 5 -c 12800",
        is_time=True,
    ),
    "pause-prompt": Workload(
        "**That prompt:** tokens/s",
        "135M",
        loads.interruption,
        target=1.5,
        limit=lambda limit: limit.prompt_rate(2048),
        peer_flags="-np 5 -c 12800",
    ),
    "shared-prefix": Workload(
        "**Shared prefix:** 8 at once, 1,024 shared + 16 in, 32 out; output tokens/s",
        "135M",
        loads.shared_prefix,
        target=2.5,
        limit=lambda limit: limit.output_rate(8, 16, 32, shared=1024),
    ),
    "rewrite": Workload(
        "**Rewrite:** rename a variable in 20 lines; 1/TPOT",
        "360M",
        loads.rewrite,
        target=1.5,
        peer_flags="-np 1 -c 8192 --spec-type ngram-simple",
        speculates=True,
    ),
    "schema": Workload(
        "**Schema:** 50 fields after 1,024 tokens; characters/s",
        "360M",
        loads.prompt_then_schema,
        target=4,
    ),
    "prose": Workload(
        "**Prose:** 128 tokens of an essay; 1/TPOT",
        "360M",
        loads.prose,
        target=0.97,
        peer_flags=None,
        speculates=True,
    ),
}


@dataclass(frozen=True)
class Row:
    name: str
    model: str
    file_type: str
    target: float

    @property
    def key(self) -> str:
        return f"{self.name}:{self.file_type}"

    @property
    def workload(self) -> Workload:
        return WORKLOADS[self.name]

    @property
    def setup(self) -> Setup:
        return Setup(self.model, self.file_type, self.workload.peer_flags, self.workload.speculates)


ROWS = [
    *(Row(n, w.model, t, w.target) for n, w in WORKLOADS.items() for t in ("Q8_0", "Q4_0")),
    Row("prompt", "1.7B", "Q4_K_M", target=1.5),
    Row("one-stream", "1.7B", "Q4_K_M", target=1.3),
]


@dataclass(frozen=True)
class Measurement:
    """A figure for each round."""

    ours: list[float]
    theirs: list[float]
    shape: Shape
    other_cores: float = 0  # What other programs used meanwhile.
    troupe_flags: str = ""  # These two beyond the usual ones.
    peer_flags: str = ""


def format_rounds(rounds: list[float]) -> str:
    digits = 1 if median(rounds) < 100 else 0
    middle, low, high = (f"{f(rounds):,.{digits}f}" for f in (median, min, max))
    return f"{middle} ({low} to {high})"


@dataclass
class Results:
    machine: str
    rates: Rates
    measurements: dict[str, Measurement] = field(default_factory=dict)
    start_up: str = ""

    @staticmethod
    def read(path: Path) -> "Results":
        try:
            saved = json.loads(path.read_text())
            measurements = {
                key: Measurement(**row | {"shape": Shape(**row["shape"])})
                for key, row in saved["measurements"].items()
            }
            rates = Rates(**saved["rates"])
            return Results(saved["machine"], rates, measurements, saved["start_up"])
        except (json.JSONDecodeError, KeyError, TypeError) as error:
            raise ValueError(f"{path} does not hold saved results: {error!r}") from None

    def write(self, path: Path) -> None:
        path.write_text(json.dumps(asdict(self), indent=1))

    def keep_best_rates(self, rates: Rates) -> None:
        self.rates = Rates(*map(max, astuple(self.rates), astuple(rates)))

    def format_row(self, row: Row) -> str:
        measured = self.measurements[row.key]
        ours, theirs = median(measured.ours), median(measured.theirs)
        ratio = theirs / ours if row.workload.is_time else ours / theirs
        holds = "yes" if ratio >= row.target else "**no**"
        of_limit = ["", ""]
        if row.workload.limit:
            limit = row.workload.limit(Limit(self.rates, measured.shape))
            of_limit = [f"{limit:,.0f}", f"{ours / limit:.0%} and {theirs / limit:.0%}"]
            if ratio < row.target and ours >= ENOUGH_OF_LIMIT * limit:
                holds = "by the limit"
        if measured.peer_flags:
            holds += f", with llama.cpp's `{measured.peer_flags}`"
        if measured.troupe_flags or len(measured.ours) < 3:
            holds = "unknown: too few rounds, or not Troupe's defaults"
        if measured.other_cores > BUSY_CORES:
            holds = f"unknown: other programs used {measured.other_cores:.1f} cores"
        cells = [row.workload.title, f"{row.model} {row.file_type}"]
        cells += [format_rounds(measured.ours), format_rounds(measured.theirs)]
        cells += [f"{ratio:.2f}", f"{row.target:g}", *(of_limit if row.workload.peer_flags else [])]
        return f"| {' | '.join(cells)} | {holds} |"

    def format(self) -> str:
        rows = [row for row in ROWS if row.key in self.measurements]
        lines = [
            f"{self.machine} read {self.rates.read / 1e9:.1f} GB/s, and compute "
            f"{self.rates.f32 / 1e9:,.0f} GFLOP/s in f32 and {self.rates.int8 / 1e9:,.0f} GOP/s "
            "in int8. Each figure is the median of the rounds, with their range."
        ]
        if beside_peer := [self.format_row(row) for row in rows if row.workload.peer_flags]:
            lines += [
                "\n| Workload | File | Troupe | llama.cpp | Ratio | Target | Limit "
                "| Shares of it | Holds |\n|---|---|--:|--:|--:|--:|--:|--:|---|",
                *beside_peer,
            ]
        if alone := [self.format_row(row) for row in rows if not row.workload.peer_flags]:
            lines += [
                "\n| Troupe alone | File | Speculation on | Off | Ratio | Target | Holds |"
                "\n|---|---|--:|--:|--:|--:|---|",
                *alone,
            ]
        return "\n".join([*lines, f"\n{self.start_up}"]).rstrip()
