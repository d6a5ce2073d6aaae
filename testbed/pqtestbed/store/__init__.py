"""A run on disk: a manifest and Parquet files of samples. Nothing here imports pandas."""
