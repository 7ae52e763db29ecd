"""Saved fits: a netCDF file that ArviZ opens, with all that prediction needs beside the draws."""

# Within a run's output directory.
RUN_FIT = "fit.nc"
BATCH_FITS = "fits"
