import pytest

from tests.support.paper import SNAPSHOT_HEADER, as_list


@pytest.fixture
def review(cli):
    """Runs a command on a snapshot of the objects. A word that is a dict stands for a policy file."""

    def ran(objects, *words, **options):
        snapshot = cli.write("cluster.json", as_list(objects, snapshot=SNAPSHOT_HEADER))
        words = [cli.write(f"{n}.json", word) if isinstance(word, dict) else word for n, word in enumerate(words)]
        return cli(*words, "--snapshot", snapshot, **options)

    return ran
