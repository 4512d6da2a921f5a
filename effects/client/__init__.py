"""What runs in the user's processes: declaring tools, running branches, and performing a worker's steps."""
