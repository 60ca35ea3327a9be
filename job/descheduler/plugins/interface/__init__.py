"""What a plugin implements, and what it is handed. `descheduler.api` exports the public part."""
