"""The GitHub Action's script, in a real repository. Only `gh` is a stand-in."""

import os
import subprocess
import sys

import pytest

from tests.support import builders as b
from tests.support.paper import as_list
from tests.support.programs import ROOT, environment


@pytest.fixture
def review(cli):
    def git(*arguments):
        command = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com", *arguments]
        return subprocess.run(command, cwd=cli.folder, check=True, capture_output=True, text=True).stdout.strip()

    cli.write("bin/gh", '#!/bin/sh\ncase "$*" in *--jq*) echo "$EARLIER" ;; *) echo "$@" > posted ;; esac\n')
    cli.write("bin/descheduler", f'#!/bin/sh\nexec "{sys.executable}" -m descheduler "$@"\n')
    for program in (cli.folder / "bin").iterdir():
        program.chmod(0o755)
    cli.write("c.json", as_list([b.nodes(), b.crashing(2)]))
    cli.write("policy.json", b.restart_policy(maxNoOfPodsToEvictTotal=1))
    for arguments in (["init"], ["add", "policy.json"], ["commit", "-m", "Add the policy"]):
        git(*arguments)

    def reviewed(policy, earlier=""):
        inputs = {"POLICY": cli.write("policy.json", policy), "SNAPSHOT": "c.json", "CLUSTER": "", "STRICT": "true"}
        event = {
            "BASE": git("rev-parse", "HEAD"),
            "PULL_REQUEST": 7,
            "GITHUB_REPOSITORY": "a/b",
            "GITHUB_STEP_SUMMARY": "summary",
            "PAGES": cli.folder / "pages",
        }
        env = environment(
            PATH=f"{cli.folder}/bin:{os.environ['PATH']}", TMPDIR=cli.folder, EARLIER=earlier, **inputs, **event
        )
        return subprocess.run(
            ["bash", ROOT / ".github/review.sh"], cwd=cli.folder, env=env, capture_output=True, text=True
        )

    return reviewed


@pytest.mark.parametrize(
    ("earlier", "call"), [("", "issues/7/comments -F"), ("42", "PATCH repos/a/b/issues/comments/42")]
)
def test_the_diff_is_posted_or_replaces_the_earlier_comment(cli, review, earlier, call):
    assert review(b.restart_policy(), earlier).returncode == 0
    assert call in (cli.folder / "posted").read_text()
    assert "1 newly evicted, 1 unchanged" in (cli.folder / "summary").read_text()
    assert "**OUTAGE. The policy settles after 1 cycle and 2 moves" in (cli.folder / "summary").read_text()
    assert sorted(page.name for page in (cli.folder / "pages").iterdir()) == ["diff.html", "simulation.html"]


def test_a_bad_policy_fails_with_an_annotation(review):
    done = review(b.restart_policy(maxNoOfPodsToEvictTotl=1))
    assert (done.returncode, done.stdout.split(",")[0]) == (2, "::error file=policy.json")
