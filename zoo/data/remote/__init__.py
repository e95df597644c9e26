"""What comes over the network: downloads, and models on the Hugging Face Hub."""
