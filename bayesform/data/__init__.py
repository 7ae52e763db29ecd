"""Reading tables as users save them, and determining the type and levels of each column."""
