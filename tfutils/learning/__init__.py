"""Making policies and understanding them: training, export, scores and explanations."""
