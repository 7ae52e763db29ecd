"""A YAML file to a directory of results: one fit or many, reused where nothing has changed."""
