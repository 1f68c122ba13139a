"""The job: sampling, training, the model, the Dask graph, batches."""
