"""A Kubernetes descheduler. Only `descheduler.api` is public; every other module may change."""

__version__ = "0.2.0"
