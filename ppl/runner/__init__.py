"""Running chains: in threads or on an executor, into memory or into a store."""
