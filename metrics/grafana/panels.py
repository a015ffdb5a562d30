"""The kinds of panel that the dashboard uses, each with one look."""

from string import ascii_uppercase

import queries
from grafana_foundation_sdk.builders import common, dashboard, heatmap, prometheus, stat, timeseries
from grafana_foundation_sdk.models.common import (
    BigValueColorMode,
    BigValueGraphMode,
    DataSourceRef,
    LegendDisplayMode,
    LegendPlacement,
    SortOrder,
    StackingMode,
    TooltipDisplayMode,
    VisibilityMode,
)
from grafana_foundation_sdk.models.dashboard import FieldColorModeId
from grafana_foundation_sdk.models.heatmap import HeatmapColorMode
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

Panel = stat.Panel | timeseries.Panel | heatmap.Panel

DATA_SOURCE = DataSourceRef(type_val="prometheus", uid="${datasource}")
GRAPH_HEIGHT = 8


def query(expression: str, index: int = 0) -> prometheus.Dataquery:
    target = prometheus.Dataquery().datasource(DATA_SOURCE).expr(expression)
    return target.ref_id(ascii_uppercase[index])


def figure(title: str, description: str, unit: str, expression: str) -> stat.Panel:
    """One number."""
    return (
        stat.Panel()
        .title(title)
        .description(description)
        .unit(unit)
        .datasource(DATA_SOURCE)
        .with_target(query(expression).instant())
        .height(4)
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
        .color_mode(BigValueColorMode.NONE)
        .graph_mode(BigValueGraphMode.NONE)
    )


def graph(title: str, description: str, unit: str, lines: dict[str, str]) -> timeseries.Panel:
    """`lines` maps a legend, in which `{{label}}` stands for a label's value, to its query."""
    legend = (
        common.VizLegendOptions()
        .show_legend(True)
        .display_mode(LegendDisplayMode.LIST)
        .placement(LegendPlacement.BOTTOM)
    )
    tooltip = common.VizTooltipOptions().mode(TooltipDisplayMode.MULTI).sort(SortOrder.DESCENDING)
    panel = (
        timeseries.Panel()
        .title(title)
        .description(description)
        .unit(unit)
        .datasource(DATA_SOURCE)
        .height(GRAPH_HEIGHT)
        .min(0)
        .color_scheme(dashboard.FieldColor().mode(FieldColorModeId.PALETTE_CLASSIC))
        .show_points(VisibilityMode.AUTO)
        .legend(legend)
        .tooltip(tooltip)
    )
    for index, (name, expression) in enumerate(lines.items()):
        panel.with_target(query(expression, index).range().legend_format(name))
    return panel


def stack(title: str, description: str, unit: str, lines: dict[str, str]) -> timeseries.Panel:
    """Parts of a whole."""
    stacking = common.StackingConfig().mode(StackingMode.NORMAL).group("A")
    return graph(title, description, unit, lines).stacking(stacking).fill_opacity(60).line_width(0)


def shares(title: str, description: str, lines: dict[str, str]) -> timeseries.Panel:
    return graph(title, description, "percentunit", lines).axis_soft_max(1)


def percentiles(title: str, description: str, histogram: str, unit: str = "s") -> timeseries.Panel:
    lines = {f"p{percent}": queries.quantile(percent / 100, histogram) for percent in (50, 90, 99)}
    return graph(title, description, unit, lines | {"mean": queries.mean(histogram)})


def heat_map(title: str, description: str, histogram: str) -> heatmap.Panel:
    buckets = query(queries.coarse_buckets(histogram)).range().legend_format("{{le}}")
    colors = heatmap.HeatmapColorOptions().mode(HeatmapColorMode.SCHEME).scheme("Oranges").steps(64)
    return (
        heatmap.Panel()
        .title(title)
        .description(description)
        .datasource(DATA_SOURCE)
        .with_target(buckets.format(PromQueryFormat.HEATMAP))
        .height(GRAPH_HEIGHT + 2)
        .max_data_points(100)
        .calculate(False)
        .color(colors)
        .cell_gap(0)
        .filter_values(heatmap.FilterValueRange().le(1e-9))
        .y_axis(heatmap.YAxisConfig().unit("s"))
        .cell_values(heatmap.CellValues().unit("cps"))
        .tooltip(heatmap.HeatmapTooltip().mode(TooltipDisplayMode.SINGLE).y_histogram(True))
    )
