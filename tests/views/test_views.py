from markdown_it import MarkdownIt

from descheduler.views import bars, markdown
from descheduler.views.diff import Diff
from descheduler.views.problems import as_annotation
from descheduler.views.report import as_text
from tests.support import builders as b
from tests.support.paper import checked, plan

HOSTILE = "x\x1b[2J\n::error::``` | \\| <img src=x> [a](b) @everyone \u202e`"
LOW = b.policy(LowNodeUtilization={"thresholds": {"cpu": 20}, "targetThresholds": {"cpu": 60}})
HOT = b.replicas("web", *["n1"] * 4, cpu="800m")


def test_text_from_the_cluster_stays_text():
    report = plan([b.node(HOSTILE), b.node("n2"), b.replicas(HOSTILE, *[HOSTILE] * 4, cpu="800m")], LOW)
    text = "\n".join([as_text(report), *bars.charts(report)])
    assert all(line.isprintable() and not line.lstrip().startswith("::") for line in text.split("\n"))
    html = MarkdownIt("commonmark").enable("table").render(markdown.plan(report))
    assert ("<img" in html, "<a " in html, html.count("<td"), html.count("<pre>")) == (False, False, 4, 2)
    file = checked(b.restart_policy() | {HOSTILE + "%0A": 1}).checked
    annotation = as_annotation(file, file.problems[0])
    assert annotation.isprintable()
    assert "%250A" in annotation


def test_markdown_for_thousands_of_pods_fits_a_comment():
    cluster = [b.nodes(), [b.pod(f"{'long' * 40}{number}-0", restarts=9) for number in range(3000)]]
    report = plan(cluster, b.restart_policy(placement={"mode": "Disabled"}))
    for text in (markdown.plan(report), markdown.diff(Diff(plan(cluster, b.policy()), report))):
        assert len(text) < 65536
        assert "3,000 pods" in text
        assert "more workloads" in text


def test_bars_show_each_node_against_the_thresholds_before_and_after():
    assert bars.charts(plan([b.nodes(), HOT], LOW))[0].splitlines()[2:] == [
        "  n1                     over   #####|##########|#####.....  80%  #####|##########|..........  60%",
        "  n2                     under  .....|..........|..........   0%  #####|..........|..........  20%",
    ]


def test_bars_are_summarized_on_a_large_cluster():
    (chart,) = bars.charts(plan([b.nodes(500), HOT], LOW))
    assert len(chart.splitlines()) < 15
    assert "499 nodes" in chart


def test_the_summary_counts_futile_evictions_and_says_how_to_skip_them():
    cluster = [b.node("n1", taints=["old"]), b.node("n2", cordoned=True), HOT]
    assert "4 of these look futile; `placement: {mode: Enforce}`" in as_text(
        plan(cluster, b.policy(RemovePodsViolatingNodeTaints={}))
    )
