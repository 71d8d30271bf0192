"""What the models are judged by in training."""
