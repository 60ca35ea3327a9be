"""One round of all the plugins, and the wait until the next is worth running."""
