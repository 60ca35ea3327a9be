"""Failures that a user can act on. Any other exception is a bug."""


class InputError(Exception):
    """Bad usage, or a bad policy or input file."""


class KubeconfigError(InputError):
    """Bad input that is about the way to the cluster, and not about the policy."""


class ClusterError(Exception):
    """The cluster could not be read."""


class PluginError(Exception):
    """A plugin can't do its job, for the reason given. The other plugins still run."""


def describe(error: BaseException) -> str:
    """An exception in one line, with its type unless it was written for users."""
    text = " ".join(str(error).split())
    expected = isinstance(error, InputError | ClusterError | PluginError)
    return text if expected else f"{type(error).__name__}: {text}"
