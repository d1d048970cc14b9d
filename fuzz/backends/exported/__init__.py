"""What the stacks that start from `torch.export` share."""
