"""What ties the loader to Paddle: its Tensors, its samplers and its private names."""
