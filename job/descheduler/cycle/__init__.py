"""One cycle: plugins propose, admission decides, a live or a paper cluster acts, and the journal records it."""
