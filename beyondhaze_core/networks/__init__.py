"""Network layers that more than one model uses."""
