"""One zip of a study for a reviewer, and how it is checked."""
