import pytest

from tests.support.builders import ago
from tests.support.paper import as_list


@pytest.fixture
def review(cli):
    """Runs a command on a snapshot of the objects. A word that is a dict stands for a policy file."""

    def ran(objects, *words, **options):
        header = {"version": 1, "capturedAt": ago(0), "kinds": ["PodDisruptionBudget"]}
        snapshot = cli.write("cluster.json", as_list(objects, snapshot=header))
        words = [cli.write(f"{n}.json", word) if isinstance(word, dict) else word for n, word in enumerate(words)]
        return cli(*words, "--snapshot", snapshot, **options)

    return ran
