"""Training, reference decoding and evaluation of the general cell finder. See README.md."""
