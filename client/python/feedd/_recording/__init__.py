"""Records what a Dataset does to its images, so that the daemon can make the pixels."""
