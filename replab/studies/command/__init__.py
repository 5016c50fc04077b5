"""Any program as a study: a command line with placeholders."""
