"""`-o html` in real Chromium."""

import shutil

import pytest
from playwright.sync_api import sync_playwright

from tests.support import builders as b
from tests.support.programs import find

HOSTILE = "\"'></script><img src=x onerror=alert(1)><style>*{display:none}</style>"
LOW = b.policy(LowNodeUtilization={"thresholds": {"cpu": 20}, "targetThresholds": {"cpu": 60}})


@pytest.fixture
def browse(tmp_path):
    """Opens a page. The test fails if the page logs, asks or fetches anything."""
    noise, path = [], tmp_path / "page.html"
    with sync_playwright() as playwright:
        program = shutil.which("google-chrome") or shutil.which("chromium-browser") or find("chromium")
        page = playwright.chromium.launch(executable_path=program).new_page()
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda happening: noise.append(happening))
        page.on("request", lambda request: request.url == path.as_uri() or noise.append(request.url))

        def opened(html):
            path.write_text(html)
            page.goto(path.as_uri())
            return page

        yield opened
    assert noise == []


def test_the_filter_finds_a_pod_and_its_reason_by_keyboard(cli, browse):
    page = browse(cli("demo", "-o=html").out)
    assert page.inner_text("h1").startswith("Would evict 8 of 29 pods")
    page.keyboard.press("/")
    page.keyboard.type("shop/checkout")
    (row,) = page.locator(".item:visible").all_inner_texts()
    assert ("it is the only replica" in row, page.inner_text("#matches")) == (True, "1 match")
    page.fill("#filter", "")
    assert page.locator(".node:visible").count() == 7


def test_it_follows_the_readers_colour_scheme(cli, browse):
    page, colours = browse(cli("demo", "-o=html").out), set()
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        colours.add(page.evaluate("getComputedStyle(document.body).color"))
    assert len(colours) == 2


@pytest.mark.parametrize("words", [["plan"], ["diff", "/dev/null"], ["simulate"]])
def test_hostile_names_stay_text(review, browse, words):
    cluster = [b.node(HOSTILE, zone=HOSTILE), b.node("n2"), b.replicas(HOSTILE, *[HOSTILE] * 4, cpu="800m")]
    page = browse(review(cluster, *words, LOW, "-o=html").out)
    assert [page.locator(tag).count() for tag in ("img", "script", "style")] == [0, 1, 1]
    page.fill("#filter", "onerror=")
    assert HOSTILE in page.locator(".item:visible").first.inner_text()


def test_a_page_for_5000_nodes_is_small_and_can_be_searched(review, browse):
    nodes = [b.node(f"ip-10-0-{n}.eu-central-1.compute.internal", zone="abc"[n % 3]) for n in range(5000)]
    pods = [
        b.pod(f"a-long-service-name-{n // 3}-{n}", nodes[n % 5000]["metadata"]["name"], restarts=9) for n in range(6000)
    ]
    html = review([nodes, pods], "plan", b.restart_policy(placement={"mode": "Disabled"}), "-o=html").out
    assert len(html.encode()) < 5_000_000
    page = browse(html)
    page.fill("#filter", "ip-10-0-4999.")
    assert page.locator(".node:visible").count() == 1
