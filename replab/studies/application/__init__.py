"""Any `@hydra.main` application as a study."""
