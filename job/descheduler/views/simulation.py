"""A simulation as text."""

from descheduler.paper.simulation import Simulation, moves_of
from descheduler.views import bars
from descheduler.views.page import Page
from descheduler.views.plan import MOST_ROWS, add_decisions, add_freed_nodes, add_impacts, add_outage, add_rest
from descheduler.views.summary import circumstances, troubles
from descheduler.wording import plural


def verdict(simulation: Simulation) -> str:
    moves, cycles = plural(len(simulation.moves), "move"), plural(len(simulation.reports), "cycle")
    if simulation.settles and not simulation.moves:
        return "The policy settles at once: nothing moves."
    if simulation.settles:
        return f"The policy settles after {plural(simulation.busy_cycles, 'cycle')} and {moves}."
    if count := len(simulation.restless):
        restless = f"{plural(count, 'workload')} {'keeps' if count == 1 else 'keep'} moving"
        return f"The policy never settles: after {cycles} and {moves}, {restless}."
    hope = "No pod has moved twice lately, so more --cycles may show its end."
    return f"The policy has not settled after {cycles} and {moves}. {hope}"


def details(simulation: Simulation) -> list[str]:
    per_cycle = ", ".join(f"{len(moves_of(report)):,}" for report in simulation.reports[:40])
    lines = [f"Moves in each cycle: {per_cycle}{', ...' if len(simulation.reports) > 40 else ''}."]
    if timed := [(report.duration, number) for number, report in enumerate(simulation.reports, 1) if report.duration]:
        longest, number = max(timed, key=lambda each: each[0].seconds)
        lines += (
            [f"Cycle {number} is the longest, and is likely to take {longest.words}."] if longest.seconds >= 1 else []
        )
    if any(chart.source == "prometheus" for chart in bars.charts_of(simulation.reports).values()):
        lines.append("A Prometheus query doesn't tell what a pod uses, so its values are held as they were read.")
    problems = dict.fromkeys(line for report in simulation.reports for line in troubles(report))
    return [*lines, *list(problems)[:5], *circumstances(simulation.reports[0])]


def restless_words(plugins: list[str]) -> str:
    return (
        f"{' and '.join(plugins)} undo each other's moves"
        if len(plugins) > 1
        else f"{plugins[0]} moves it again and again"
    )


def simulation_page(simulation: Simulation, *, every_pod: bool = False) -> Page:
    page, restless = Page(), list(simulation.restless.items())
    page.add(verdict(simulation), tone="heading" if simulation.settles else "danger")
    add_outage(page, simulation.impacts)
    add_freed_nodes(page, simulation.outlook)
    for line in details(simulation):
        page.add(line)
    add_impacts(page, simulation.impacts, every_one=every_pod, column="MOVES OF REPLICAS")
    if restless:
        page.heading("Keep moving:")
        for workload, plugins in restless if every_pod else restless[:MOST_ROWS]:
            page.add(f"{workload}: {restless_words(plugins)}", 2, "caution")
        add_rest(page, 0 if every_pod else len(restless[MOST_ROWS:]), "workload")
    for number, report in enumerate(simulation.reports if every_pod else (), 1):
        add_decisions(page, f"Cycle {number}:", [each for each in report.decisions if each.goes], every_pod=True)
    left = [each for each in simulation.reports[-1].decisions if not each.goes]
    add_decisions(page, "Still not evicted at the end:", left, every_pod=every_pod)
    charts = bars.charts_of(simulation.reports) or {"Requests": bars.requests_chart(simulation.outlook)}
    bars.add_charts(page, charts, simulation.outlook)
    return page
