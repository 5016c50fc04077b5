"""The trivial unit as a stock Hydra job that makes its own MLflow calls."""

from pathlib import Path

import hydra
import mlflow
from omegaconf import DictConfig


@hydra.main(version_base="1.3")
def job(config: DictConfig) -> None:
    mlflow.set_tracking_uri("sqlite:///mlflow.db")
    mlflow.set_experiment("stock")
    with mlflow.start_run(run_name=f"seed={config.seed}"):
        mlflow.log_params(dict(config))
        mlflow.log_metric("loss", 0.5, step=1)
        Path(hydra.core.hydra_config.HydraConfig.get().runtime.output_dir, "rows.csv").write_text(f"x\n{config.seed}\n")
        mlflow.log_metrics({"score": config.seed * config.gain})


if __name__ == "__main__":
    job()
