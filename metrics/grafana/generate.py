"""Writes dashboards/troupe.json. Run it after changing rows.py, panels.py or queries.py."""

import itertools
from pathlib import Path

from grafana_foundation_sdk.builders import dashboard
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models.dashboard import (
    DashboardCursorSync,
    VariableOption,
    VariableRefresh,
    VariableSort,
)
from panels import DATA_SOURCE
from rows import REQUESTS, rows

OUTPUT = Path(__file__).parent / "dashboards" / "troupe.json"
GRID_WIDTH = 24


def label_variable(name: str, label: str, series: str) -> dashboard.QueryVariable:
    """`All` lists the values rather than matching any, which leaves out real vLLM servers."""
    return (
        dashboard.QueryVariable(name)
        .label(name.capitalize())
        .datasource(DATA_SOURCE)
        .query(f"label_values({series}, {label})")
        .refresh(VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(VariableSort.ALPHABETICAL_ASC)
        .multi(True)
        .include_all(True)
        .current(VariableOption(text=["All"], value=["$__all"]))
    )


def dashboard_json() -> str:
    data_source = dashboard.DatasourceVariable("datasource").label("Data source").type("prometheus")
    board = (
        dashboard.Dashboard("Troupe")
        .uid("troupe")
        .description("Latency, throughput and memory of Troupe servers.")
        .tags(["troupe", "llm"])
        .time("now-30m", "now")
        .refresh("10s")
        .tooltip(DashboardCursorSync.CROSSHAIR)
        .with_variable(data_source)
        .with_variable(label_variable("instance", "instance", REQUESTS))
        .with_variable(label_variable("model", "model_name", REQUESTS + '{instance=~"$instance"}'))
    )
    ids = itertools.count(1)
    for title, lines in rows().items():
        board.with_row(dashboard.Row(title).id(next(ids)))
        for line in lines:
            for panel in line:
                board.with_panel(panel.id(next(ids)).span(GRID_WIDTH // len(line)))
    return JSONEncoder(sort_keys=True, indent=2).encode(board.build()) + "\n"


if __name__ == "__main__":
    OUTPUT.write_text(dashboard_json())
