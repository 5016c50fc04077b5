"""The MLflow mirror of the evidence."""
