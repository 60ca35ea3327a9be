"""`descheduler diff`."""

from argparse import Namespace
from dataclasses import replace

from descheduler.cli.settings import paper_settings, policy_source
from descheduler.exit_codes import DIFFERENT, OK
from descheduler.runner import on_paper
from descheduler.runner.console import print_html, print_json, print_page
from descheduler.views import html, markdown
from descheduler.views.diff import Diff
from descheduler.views.policy_changes import policy_changes


def main(options: Namespace) -> int:
    sources = replace(policy_source(options, options.old), revision=None), policy_source(options, options.new)
    old, new = on_paper.diff(*sources, paper_settings(options), with_outlook=options.output == "html")
    difference = Diff(old.report, new.report, policy_changes(old.policy, new.policy))
    if options.output == "json":
        print_json(difference.as_json())
    elif options.output == "markdown":
        print(markdown.diff(difference))
    elif options.output == "html":
        print_html(html.diff(difference, new.outlook))
    else:
        print_page(difference.as_page(every_pod=options.all_pods))
    failed = max(old.report.exit_code, new.report.exit_code)
    return failed or (DIFFERENT if options.exit_code and difference.differs else OK)
