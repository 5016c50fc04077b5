"""This has moved to `logs.files`."""

from replab.launchers.execution.logs.files import mlflow_variables as mlflow_variables
