"""What runs inside a runner process, where eager PyTorch may crash without taking the driver with it."""
