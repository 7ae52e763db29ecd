"""Tables computed from a posterior."""
