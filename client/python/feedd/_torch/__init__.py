"""What lets feedd stand in for PyTorch's DataLoader. Only `feedd.torch` imports it."""
