"""`descheduler plan`."""

from argparse import Namespace

from descheduler.cli.settings import paper_settings, policy_source
from descheduler.runner import on_paper
from descheduler.runner.console import print_html, print_json, print_page
from descheduler.runner.on_paper import Plan
from descheduler.views import html, markdown
from descheduler.views.plan import plan_page


def main(options: Namespace) -> int:
    source, settings = policy_source(options, options.policy), paper_settings(options)
    return show_plan(on_paper.plan(source, settings, with_outlook=options.output != "json"), options)


def show_plan(plan: Plan, options: Namespace) -> int:
    if options.output == "json":
        print_json(plan.report.as_json())
    elif options.output == "markdown":
        print(markdown.plan(plan.report, plan.outlook))
    elif options.output == "html":
        print_html(html.plan(plan.report, plan.outlook))
    elif plan.report.cluster:
        print_page(plan_page(plan.report, plan.outlook, every_pod=options.all_pods))
    return plan.report.exit_code
