"""Questions asked of a posterior. Each is computed on the draws, and summarized last."""
