"""`descheduler simulate`."""

from argparse import Namespace

from descheduler.cli.settings import paper_settings, policy_source
from descheduler.exit_codes import DIFFERENT, OK
from descheduler.runner import on_paper
from descheduler.runner.console import print_html, print_json, print_page
from descheduler.views import html, markdown
from descheduler.views.simulation import simulation_page


def main(options: Namespace) -> int:
    source, settings = policy_source(options, options.policy), paper_settings(options)
    simulation = on_paper.simulate(source, settings, most_cycles=options.cycles, interval=options.interval)
    if options.output == "json":
        print_json(simulation.as_json())
    elif options.output == "markdown":
        print(markdown.simulation(simulation))
    elif options.output == "html":
        print_html(html.simulation(simulation))
    else:
        print_page(simulation_page(simulation, every_pod=options.all_pods))
    return DIFFERENT if options.exit_code and not simulation.settles else simulation.exit_code or OK
