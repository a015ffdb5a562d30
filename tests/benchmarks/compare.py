"""Compares Troupe with llama.cpp's server on the same GGUF files, and prints a Markdown table."""

import argparse
import os
import re
import shlex
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from limits import measure_rates, read_shape
from loads import Figures, Load
from prompts import Prompts
from servers import Server, ServerError, running
from table import ROWS, WORKLOADS, Measurement, Results, Row, Setup

ROOT = Path(__file__).resolve().parents[2]
IDLE_S = 3
START_UP = "start-up"


def processor_name() -> str:
    report = subprocess.check_output(["lscpu"], text=True, env=os.environ | {"LC_ALL": "C"})
    name = re.search(r"Model name:\s*(.+)", report)
    return name[1] if name else os.uname().machine


def others_cpu_s(servers: list[Server]) -> float:
    """A clock of the time that anything but this script and its servers takes from its cores."""
    ours = {f"cpu{core}" for core in os.sched_getaffinity(0)}
    ticks = 0
    for name, *fields in map(str.split, Path("/proc/stat").read_text().splitlines()):
        if name in ours:
            user, nice, system, *_, stolen = map(int, fields[:8])
            ticks += user + nice + system + stolen
    ours_s = time.process_time() + sum(server.cpu_s() for server in servers)
    return ticks / os.sysconf("SC_CLK_TCK") - ours_s


def find_gguf(places: list[Path], model: str, file_type: str) -> Path:
    files = [file for place in places for file in (place.iterdir() if place.is_dir() else [place])]
    pattern = f"*{model}*{file_type}.gguf"
    found = [file for file in files if Path(file.name.lower()).match(pattern.lower())]
    if len(found) != 1:
        raise ValueError(f"{len(found)} of the files are named like {pattern}, and one must be")
    return found[0]


@dataclass(frozen=True)
class Bench:
    arguments: argparse.Namespace

    def troupe(self, gguf: Path, speculates: bool) -> tuple[list[str], str]:
        command = [self.arguments.troupe, "serve", str(gguf), "--device", "cpu", *self.threads()]
        command += [] if speculates else ["--speculate", "off"]
        return command + shlex.split(self.arguments.troupe_flags), "/ready"

    def other(self, gguf: Path, setup: Setup) -> tuple[list[str], str]:
        if setup.peer_flags is None:
            return self.troupe(gguf, speculates=False)
        command = [self.arguments.llama_server, "--model", str(gguf), *self.threads()]
        return command + shlex.split(f"{setup.peer_flags} {self.arguments.peer_flags}"), "/health"

    def threads(self) -> list[str]:
        return ["--threads", str(self.arguments.threads)]

    def alternate(
        self, servers: list[Server], prompts: Prompts, load: Load, names: list[str]
    ) -> list[list[Figures]]:
        """The figures by server and round. Each round reverses the order, to cancel drift."""
        figures: dict[Server, list[Figures]] = {server: [] for server in servers}
        for number in range(self.arguments.rounds):
            trial = load(prompts, names)
            for server in reversed(servers) if number % 2 else servers:
                figures[server].append(trial(server))
        return list(figures.values())

    def measure(self, gguf: Path, rows: list[Row]) -> Iterator[tuple[Row, Measurement]]:
        """Rows of one setup. Those of one load are read off the same requests."""
        setup = rows[0].setup
        shape = read_shape(self.arguments.troupe, gguf)
        with (
            running(*self.troupe(gguf, setup.speculates)) as troupe,
            running(*self.other(gguf, setup)) as other,
        ):
            servers, prompts = [troupe, other], Prompts(troupe)
            for server in servers:
                server.generate(prompts.random_ids(16), 4)
                server.wait_until_idle()
            for load in dict.fromkeys(row.workload.load for row in rows):
                wanted = [row for row in rows if row.workload.load is load]
                started, before_s = time.perf_counter(), others_cpu_s(servers)
                sides = self.alternate(servers, prompts, load, [row.name for row in wanted])
                other_cores = (others_cpu_s(servers) - before_s) / (time.perf_counter() - started)
                for row in wanted:
                    ours, theirs = ([figures[row.name] for figures in side] for side in sides)
                    yield (
                        row,
                        Measurement(
                            ours,
                            theirs,
                            shape,
                            other_cores,
                            self.arguments.troupe_flags,
                            self.arguments.peer_flags,
                        ),
                    )

    def describe_start_up(self, gguf: Path) -> str:
        startups_s = []
        for number in range(self.arguments.rounds):
            with running(*self.troupe(gguf, speculates=True)) as server:
                startups_s.append(server.startup_s)
                if number == 0:
                    server.generate(Prompts(server).random_ids(32), 4)
                    time.sleep(0.5)
                    before_s = server.cpu_s()
                    time.sleep(IDLE_S)
                    idle_share = (server.cpu_s() - before_s) / IDLE_S
        return (
            f"With {gguf.name} in the page cache, Troupe is ready {median(startups_s):.2f} s after "
            f"it starts. It uses {idle_share:.1%} of a core over {IDLE_S} idle seconds."
        )


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("llama_server", help="llama.cpp's llama-server, built for this processor")
    parser.add_argument(
        "gguf", nargs="+", type=Path, help="SmolLM2's files, named like *360M*Q8_0.gguf, or folders"
    )
    parser.add_argument("--troupe", default=str(ROOT / "build/troupe"))
    parser.add_argument(
        "--threads", type=int, required=True, help="at most the cores and the quota"
    )
    parser.add_argument("--rounds", type=int, default=3, help="fewer than 3 vary too much to cite")
    parser.add_argument(
        "--rows",
        nargs="*",
        metavar="ROW",
        choices=[*WORKLOADS, START_UP, *{row.file_type for row in ROWS}, *(r.key for r in ROWS)],
        default=[*WORKLOADS, START_UP],
        help=f"of {', '.join(WORKLOADS)} and {START_UP}; a file type; or both, as prompt:Q4_0",
    )
    parser.add_argument(
        "--results", type=Path, help="a JSON file that keeps each row's latest measurement"
    )
    parser.add_argument("--peer-flags", default="", help="more flags, as --peer-flags='-fa on'")
    parser.add_argument("--troupe-flags", default="", help="likewise, for Troupe")
    arguments = parser.parse_args()
    if min(arguments.rounds, arguments.threads) < 1:
        parser.error("--rounds and --threads must be at least 1")
    return arguments


def open_results(arguments: argparse.Namespace) -> Results:
    if not arguments.results or not arguments.results.exists():
        machine = f"{arguments.threads} threads of {processor_name()}"
        return Results(machine, measure_rates(arguments.threads))
    results = Results.read(arguments.results)
    if arguments.rows:
        if results.machine != f"{arguments.threads} threads of {processor_name()}":
            raise ValueError(f"{arguments.results} is from {results.machine}")
        results.keep_best_rates(measure_rates(arguments.threads))
    return results


def compare(arguments: argparse.Namespace) -> bool:
    """A setup that fails costs only its own rows. Returns whether none did."""
    rows = [row for row in ROWS if {row.name, row.file_type, row.key} & set(arguments.rows)]
    files = {row.setup: find_gguf(arguments.gguf, row.model, row.file_type) for row in rows}
    bench, results = Bench(arguments), open_results(arguments)
    passed = True

    def save() -> None:
        if arguments.results:
            results.write(arguments.results)

    if START_UP in arguments.rows:
        results.start_up = bench.describe_start_up(find_gguf(arguments.gguf, "360M", "Q8_0"))
    save()
    for setup, gguf in files.items():
        try:
            for row, measurement in bench.measure(gguf, [r for r in rows if r.setup == setup]):
                results.measurements[row.key] = measurement
                save()
                print(results.format_row(row), file=sys.stderr)
        except ServerError as error:
            print(f"compare.py: with {gguf.name}: {error}", file=sys.stderr)
            passed = False
    if rows:  # A busy moment at the start would have lowered the limit.
        results.keep_best_rates(measure_rates(arguments.threads))
        save()
    print(results.format())
    return passed


if __name__ == "__main__":
    try:
        sys.exit(0 if compare(parse_arguments()) else 1)
    except (ServerError, ValueError, OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"compare.py: {error}")
