"""The change of variables that makes a posterior close to a standard normal."""
