"""Works out the next state of each workload that has changed. Start reading at `reconciler`."""
