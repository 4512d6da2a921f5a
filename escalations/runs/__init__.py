"""Finding runs and explaining one: its picture, its history and what it waits on."""
